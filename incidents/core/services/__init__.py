"""What can be done with incidents and plans, and the queries that several features share."""
