"""Reading a catalog and reasoning about it. Nothing here imports Django or writes anywhere."""
