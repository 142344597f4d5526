"""The home page, and the pages of incidents, plans and assets."""
