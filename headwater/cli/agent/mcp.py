"""`headwater mcp`: Headwater's tools for an AI agent."""

import click

from headwater.agent.server import serve


@click.command()
def command() -> None:
    """Serve Headwater's tools over the Model Context Protocol, on stdin and stdout. An MCP client starts this.

    diagnose, impact and trust need DATAHUB_GMS_URL. holds, open_incident and get_incident need HEADWATER_URL and
    HEADWATER_TOKEN. No tool approves a plan or writes to DataHub.
    """
    serve()
