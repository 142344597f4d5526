"""Commands that start servers, and the demo's."""
