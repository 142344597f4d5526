"""The checks of joins: rows that find no match, rows that find several, and which table is to blame."""
