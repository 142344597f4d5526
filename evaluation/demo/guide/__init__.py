"""The guided path through the demo's scenarios."""
