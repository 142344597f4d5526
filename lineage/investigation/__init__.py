"""Finding why a number is wrong, from the rows and the SQL. See docs/guides/investigation.md."""
