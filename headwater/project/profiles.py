"""A dbt project and the target of its profile, read without dbt, whose adapter may be in another environment."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from headwater.local.errors import SetupError
from incidents.policy.steps import VARIABLE

ENV_VAR_CALL = re.compile(r"""env_var\(\s*["'](\w+)""")
# dbt's filters that only change a value's type.
TYPE_FILTERS = ("as_bool", "as_native", "as_number", "as_text", "int")


@dataclass(frozen=True)
class Project:
    folder: Path
    name: str
    profiles_dir: Path
    target: str
    # The target's entry in profiles.yml, not rendered. It may hold a password.
    output: dict[str, Any] = field(repr=False)
    # The environment variables that dbt needs to build the project.
    variables: tuple[str, ...]

    def value(self, *keys: str) -> str:
        """The first of these keys that the target has, as dbt would read it; or empty."""
        return _render(self._template(keys), _variable_value)

    def reference(self, *keys: str) -> str:
        """Like `value`, but with `${NAME}` for what comes from an environment variable."""
        value = self.value(*keys)
        referring = _render(self._template(keys), _variable_reference)
        expanded = VARIABLE.sub(lambda variable: os.environ.get(variable[1], ""), referring)
        # They differ if a filter or a condition works on the variable.
        return referring if expanded == value else value

    def _template(self, keys: tuple[str, ...]) -> object:
        return next((self.output[key] for key in keys if self.output.get(key) is not None), "")


def read_project(folder: Path, profiles_dir: Path | None = None, target: str = "") -> Project:
    """Finds the profile and its target where dbt would. Raises SetupError."""
    folder = folder.resolve()
    if not (folder / "dbt_project.yml").is_file():
        raise SetupError(f"{folder} has no dbt_project.yml. Name the folder of a dbt project.")
    settings = _read_yaml(folder / "dbt_project.yml")
    if not settings.get("name") or not settings.get("profile"):
        raise SetupError(f"{folder / 'dbt_project.yml'} needs a `name` and a `profile`.")
    profiles = _find_profiles(folder, profiles_dir)
    profile_name = os.environ.get("DBT_PROFILE") or _render(settings["profile"], _variable_value)
    profile = _entry(_read_yaml(profiles), profile_name, f"{profiles} has no profile")
    target = target or _render(profile.get("target", "default"), _variable_value)
    output = _entry(profile.get("outputs"), target, f"The profile {profile_name} has no target")
    if not output.get("type"):
        raise SetupError(f"The target {target} in {profiles} has no `type`.")
    variables = _needed_variables([*map(str, (*output.values(), profile.get("target"))), *_texts(folder, settings)])
    name = _render(settings["name"], _variable_value)
    return Project(folder, name, profiles.parent, target, output, variables)


def _find_profiles(folder: Path, named: Path | None) -> Path:
    places = [named] if named else [folder, Path.home() / ".dbt"]
    for place in places:
        if (place / "profiles.yml").is_file():
            return place.resolve() / "profiles.yml"
    raise SetupError(f"There is no profiles.yml in {' or '.join(map(str, places))}. Use --profiles-dir.")


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        document = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        raise SetupError(f"{path} is not valid YAML{f', at line {mark.line + 1}' if mark else ''}.") from None
    return document if isinstance(document, dict) else {}


def _entry(entries: object, name: str, refusal: str) -> dict[str, Any]:
    items = entries.items() if isinstance(entries, dict) else ()
    known = {str(key): entry for key, entry in items if isinstance(entry, dict)}
    if name not in known:
        raise SetupError(f"{refusal} {name}. It has: {', '.join(known) or 'none'}.")
    return known[name]


def _texts(folder: Path, settings: dict[str, Any]) -> list[str]:
    """The project's files that can call `env_var`."""
    paths = [folder / "dbt_project.yml"]
    for kind in ("model", "macro", "snapshot", "seed", "test"):
        for name in settings.get(f"{kind}-paths") or [f"{kind}s"]:
            paths += (path for path in (folder / str(name)).rglob("*") if path.suffix in (".sql", ".yml", ".yaml"))
    return [path.read_text(errors="replace") for path in paths if path.is_file()]


def _needed_variables(texts: list[str]) -> tuple[str, ...]:
    """A recovery step fails if a variable that it lists is unset, and dbt has done without those."""
    names = (name for text in texts for name in ENV_VAR_CALL.findall(text))
    return tuple(sorted({name for name in names if name in os.environ}))


def _variable_value(name: str, default: object = None) -> object:
    value = os.environ.get(name, default)
    if value is None:
        raise SetupError(f"dbt needs the environment variable {name}, which is not set.")
    return value


def _variable_reference(name: str, default: object = None) -> object:
    return f"${{{name}}}" if os.environ.get(name) else _variable_value(name, default)


def _render(template: object, env_var: Callable[..., object]) -> str:
    environment = SandboxedEnvironment(undefined=StrictUndefined)
    environment.filters.update(dict.fromkeys(TYPE_FILTERS, lambda value, *_: value))
    try:
        return environment.from_string(str(template)).render(env_var=env_var)
    except (TemplateError, TypeError) as error:
        raise SetupError(
            f"dbt's settings have a template that needs more than env_var ({type(error).__name__}). "
            "Write headwater.yaml by hand."
        ) from None
