"""What can be done with a recall. `lifecycle` starts one, and `verification` maps and verifies it."""
