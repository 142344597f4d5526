"""The pages. Views parse, call one service, and render."""
