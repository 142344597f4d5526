"""What approved rollbacks and waivers do."""
