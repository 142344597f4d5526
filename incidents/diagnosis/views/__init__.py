"""A diagnosis on the incident's page: its headline, findings, graph and charts."""
