"""The demo company: an online shop with a few things wrong in its data. The engines know nothing of it."""
