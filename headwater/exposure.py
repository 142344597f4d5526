"""The demo's passwords are printed and its tokens never expire, so no server offers them beyond this machine."""

import ipaddress
import os
import re
import sys
from contextlib import suppress
from urllib.parse import urlsplit

from django.conf import settings
from django.db import Error, ProgrammingError, connection
from django.db.backends.signals import connection_created

from evaluation.demo.people import open_logins


def public_address() -> str | None:
    """The site's name, or the address that the server was told to listen on, if other machines can use it."""
    command = " ".join(sys.argv)
    host_options = re.findall(r"--host[= ](\S+)", command)
    granian_host = host_options[-1] if host_options else os.environ.get("GRANIAN_HOST")
    # HOST:PORT, as gunicorn and runserver take it. Without a host, they listen on every address.
    bound = re.findall(r"(?:--bind[= ]|\s-b ?|runserver (?:\S+ )*)\[?([\w.:-]*?)\]?:\d+(?!\S)", command)
    hosts = (urlsplit(settings.HEADWATER_URL).hostname, granian_host, *(host or "0.0.0.0" for host in bound))
    return next((host for host in hosts if host and not _is_loopback(host)), None)


def exit_if_the_demo_is_public() -> None:
    """While the database is down the server still starts, and its first connection decides."""
    if public_address():
        connection_created.connect(_exit_if_demo_logins_exist)
        with suppress(Error):
            connection.ensure_connection()
        connection.close()


def _exit_if_demo_logins_exist(**_: object) -> None:
    try:
        logins = open_logins()
    except ProgrammingError:
        # Not migrated yet.
        return
    if logins:
        print(
            f"Error: {public_address()} is a public address, and this database has the demo's logins: "
            f"{', '.join(logins)}. Use a new database, or end each with `headwater manage user deactivate NAME` "
            "or `headwater manage token revoke ID`.",
            file=sys.stderr,
            flush=True,
        )
        # In a request's thread, `sys.exit` would end only the thread.
        os._exit(2)
    connection_created.disconnect(_exit_if_demo_logins_exist)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
