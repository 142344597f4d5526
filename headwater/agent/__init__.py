"""Headwater for AI agents: an MCP server and an Agent Skill."""
