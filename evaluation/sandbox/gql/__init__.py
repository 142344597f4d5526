"""The GraphQL API: the fields that are served, and the two ways to execute a document."""
