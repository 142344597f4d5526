"""Whether a repository's clone can be read, and whether its fixes have somewhere to go."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from lineage.core.checkup import Checkup
from lineage.core.errors import LineageError
from lineage.gateways.repositories.clones import Clone
from lineage.gateways.repositories.git import head_of
from lineage.gateways.repositories.github import GitHub, GitHubUnavailable, NoToken
from lineage.gateways.repositories.policy import RepositoryPolicy


def examine(repositories: Iterable[RepositoryPolicy], base: Path) -> Iterator[Checkup]:
    """For `headwater doctor`. Writes nothing."""
    return (_examine(repository, base) for repository in repositories)


def _examine(repository: RepositoryPolicy, base: Path) -> Checkup:
    name = f"repository {repository.project}"
    try:
        clone = Clone(repository, base)
        if repository.github:
            head = GitHub(repository.github).head_of(clone.branch)
        elif repository.remote:
            head = head_of(base / Path(repository.remote).expanduser(), f"refs/heads/{clone.branch}")
        else:
            return Checkup(name, "note", "Fixes are drafted, but not proposed.", "Give it `github: owner/repo`.")
    except NoToken as error:
        return Checkup(name, "note", str(error), "Only the workers of the `write` queue need it.")
    except GitHubUnavailable as error:
        return Checkup(name, "down", str(error))
    except LineageError as error:
        return Checkup(name, "problem", str(error), "Check its entry under `repositories` in the policy file.")
    return _compare_heads(name, repository, clone, head)


def _compare_heads(name: str, repository: RepositoryPolicy, clone: Clone, head: str | None) -> Checkup:
    where = repository.github or repository.remote
    if head is None:
        token_hint = ", or GITHUB_TOKEN may not see it" if repository.github else ""
        return Checkup(name, "problem", f"{where} has no branch {clone.branch}{token_hint}.", "Check its `base`.")
    if head != clone.commit:
        return Checkup(name, "note", f"The clone's {clone.branch} is not that of {where}.", "Run `git fetch` in it.")
    return Checkup(name, "ok", f"The clone is level with {clone.branch} of {where}.")
