"""A warehouse's address: its URL, with environment variables expanded."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from lineage.gateways.warehouses.failures import ProbeFailure
from lineage.gateways.warehouses.policy import WarehousePolicy

VARIABLE = re.compile(r"\$\{(\w+)\}")
SECRET_OPTION = re.compile("pass|pwd|secret|token|key|credentials_base64", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    policy: WarehousePolicy
    base: Path | None
    url: URL = field(repr=False)
    key_file: str = field(repr=False)
    passphrase: str = field(repr=False)
    # What must not be shown, and what to show in its place.
    secrets: dict[str, str] = field(repr=False)

    @property
    def backend(self) -> str:
        name = self.url.get_backend_name()
        return "postgres" if name == "postgresql" else name

    def file(self, name: str) -> Path:
        """An existing file: relative to the working directory, else to the policy file's folder."""
        try:
            path = Path(name).expanduser()
            for candidate in (path, self.base / path) if self.base else (path,):
                if candidate.is_file():
                    return candidate.resolve()
        except (OSError, RuntimeError) as error:
            raise ProbeFailure(f"The file {name!r} of {self.policy.name} cannot be reached.") from error
        raise ProbeFailure(f"The file {name!r} of {self.policy.name} does not exist.")


def address_of(policy: WarehousePolicy, base: Path | None) -> Address:
    secrets: dict[str, str] = {}

    def value(variable: re.Match[str]) -> str:
        """Also records the value as a secret, so that errors show the variable's name instead."""
        if not (expanded := os.environ.get(variable[1])):
            raise ProbeFailure(f"{policy.name} needs the environment variable {variable[1]}, which is not set.")
        secrets[expanded] = variable[0]
        return expanded

    def url_value(variable: re.Match[str]) -> str:
        # A password may hold `@`, `/` or `%`; a variable that stands for a path or the whole URL is left as it is.
        before = policy.url[: variable.start()]
        after = policy.url[variable.end() :]
        in_login = re.search("://[^/@]*$", before) and re.match("[^/]*@", after)
        return quote(value(variable), safe="") if in_login or "?" in before else value(variable)

    try:
        url = make_url(VARIABLE.sub(url_value, policy.url).strip())
    except (ArgumentError, ValueError):
        # The error would quote the URL.
        raise ProbeFailure(f"The url of {policy.name} must look like scheme://user:password@host/database.") from None
    if "@" in (url.host or ""):
        # The host would hold the rest of the password, and errors name the host.
        raise ProbeFailure(f"The url of {policy.name} has an @ in its password. Write it as %40, or use a variable.")
    key_file = VARIABLE.sub(value, policy.private_key_file)
    passphrase = VARIABLE.sub(value, policy.private_key_passphrase)
    options = [option for key, values in url.normalized_query.items() if SECRET_OPTION.search(key) for option in values]
    secrets.update(dict.fromkeys((url.password or "", passphrase, *options), "***"))
    return Address(policy, base, url, key_file, passphrase, secrets)
