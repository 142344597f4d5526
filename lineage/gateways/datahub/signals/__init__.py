"""What DataHub has recorded about entities: runs, profiles, assertions, schemas and governance."""
