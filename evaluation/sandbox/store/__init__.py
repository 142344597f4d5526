"""The primary store, the indexes derived from it, and the path a write takes through them."""
