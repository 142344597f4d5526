"""The models' SQL: parsed into steps, traced column by column, and put together again as queries."""
