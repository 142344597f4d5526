"""The `repositories` section of the policy file, and who last changed a model, from a local clone."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from lineage.core.asset_rules import AssetRule
from lineage.core.limits import Section
from lineage.core.observations import Change
from lineage.core.snapshot import Asset, Gap
from lineage.gateways.repositories.git import GitFailure, git_text
from lineage.gateways.repositories.ownership import clone_environment

INVALID_BRANCH_NAME = re.compile(r"^[-/.]|[/.]$|\.\.|//|@\{|[\x00-\x20\x7f~^:?*\[\\]")


class RepositoryPolicy(Section, frozen=True):
    project: Annotated[str, Meta(min_length=1, description="The dbt project's name, as in model.PROJECT.orders.")]
    path: Annotated[str, Meta(min_length=1, description="The project's folder in a git clone that you keep current.")]
    base: Annotated[str, Meta(description="The branch that fixes are drafted against. Default: the clone's.")] = ""
    github: Annotated[str, Meta(description="Where pull requests are opened, as `owner/repo`.")] = ""
    remote: Annotated[str, Meta(description="Without GitHub: a local repository to push a fix's branch to.")] = ""
    files: Annotated[
        dict[str, str], Meta(description="For tables that dbt does not build: each one's SQL file, under `path`.")
    ] = {}

    def __post_init__(self) -> None:
        if self.github and not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", self.github, re.ASCII):
            raise ValueError("github must look like owner/repo")
        if self.github and self.remote:
            raise ValueError("give github or remote, not both")
        if re.match(r"[^/]{2,}:", self.remote):
            raise ValueError("remote must be the path of a repository on this machine; for GitHub, use github")
        if INVALID_BRANCH_NAME.search(self.base):
            raise ValueError("base must be the name of a branch")

    def folder(self, base: Path) -> Path:
        return base / Path(self.path).expanduser()


def file_of(
    repositories: Iterable[RepositoryPolicy], asset: Asset, *, by_name: bool = False
) -> tuple[RepositoryPolicy, str] | None:
    """The repository that holds an asset's SQL, and the file's path in the project's folder.

    With `by_name`, a dbt model whose path DataHub does not give has its file's bare name.
    """
    project = asset.dbt_id.partition(".")[2].partition(".")[0]
    for repository in repositories:
        for table, file in repository.files.items():
            if AssetRule(table).matches(asset):
                return repository, file
        if repository.project == project and asset.dbt_file:
            return repository, asset.dbt_file.replace("\\", "/")
        if repository.project == project and by_name and asset.dbt_id.startswith("model."):
            return repository, f"{asset.dbt_id.rpartition('.')[2]}.sql"
    return None


def last_commit(repositories: Iterable[RepositoryPolicy], asset: Asset, *, at: int, base: Path) -> Change | Gap | None:
    """None when the asset is no model of a listed project. `base` is where a relative path starts."""
    if (location := file_of(repositories, asset)) is None:
        return None
    repository, file = location
    log = ["log", "-1", "--no-show-signature", f"--until=@{at // 1000}", "--format=%h%x00%ct%x00%an <%ae>%x00%s"]
    folder = repository.folder(base)
    try:
        output = git_text(folder, *log, "--", file, env=clone_environment(folder))
    except GitFailure as failure:
        return Gap(asset.urn, f"The last commit of {file} could not be read: {failure}")
    if not output.strip():
        return Gap(asset.urn, f"The repository of {repository.project} has no commit of {file}.")
    commit, seconds, author, subject = output.strip().split("\0", 3)
    committed_at = int(seconds) * 1000
    return Change(
        asset.urn, "commit", committed_at, committed_at, author, f"Commit {commit} changed {file}: {subject[:200]}"
    )
