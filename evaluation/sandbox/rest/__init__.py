"""The HTTP surface: the server, its Rest.li and OpenAPI routes, and the faults that tests ask for."""
