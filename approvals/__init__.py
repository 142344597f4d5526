"""Who may do what, and the record of it. This app knows nothing of data."""
