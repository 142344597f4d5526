"""The double of GitHub, with comments and faults, held to GitHub's own description of its API.

Request bodies are checked against the models that githubkit generates from GitHub's OpenAPI description. Answers hold
only some of GitHub's fields, each of which must be in the model of that answer.
"""

import typing

from githubkit_schemas.latest import models
from pydantic import BaseModel, ValidationError

from evaluation.doubles import github
from evaluation.doubles.github import MAX_BODY_LENGTH, NAME, TOKEN, Answer, invalid

__all__ = ["NAME", "TOKEN", "GitHubDouble", "bot", "person"]

# What each route takes, as a model of its body or the names in its query, and what it gives.
MODELS = {
    "GET /api/v3/user": (set(), models.PrivateUser),
    r"GET commits/(\w+)/pulls": ({"per_page"}, models.PullRequestSimple),
    r"GET issues/(\d+)/comments": ({"per_page", "page"}, models.IssueComment),
    r"POST issues/(\d+)/comments": (models.ReposOwnerRepoIssuesIssueNumberCommentsPostBody, models.IssueComment),
    r"PATCH issues/comments/(\d+)": (models.ReposOwnerRepoIssuesCommentsCommentIdPatchBody, models.IssueComment),
    "GET git/ref/heads/(.+)": (set(), models.GitRef),
    r"GET git/commits/(\w+)": (set(), models.GitCommit),
    "GET contents/(.+)": ({"ref"}, models.ContentFile),
    r"GET compare/(.+)\.\.\.(.+)": (set(), models.CommitComparison),
    "GET pulls": ({"head", "state"}, models.PullRequestSimple),
    "POST git/blobs": (models.ReposOwnerRepoGitBlobsPostBody, models.ShortBlob),
    "POST git/trees": (models.ReposOwnerRepoGitTreesPostBody, models.GitTree),
    "POST git/commits": (models.ReposOwnerRepoGitCommitsPostBody, models.GitCommit),
    "POST git/refs": (models.ReposOwnerRepoGitRefsPostBody, models.GitRef),
    "POST pulls": (models.ReposOwnerRepoPullsPostBody, models.PullRequest),
}


def bot(name):
    return {"login": f"{name}[bot]", "type": "Bot"}


def person(name):
    return {"login": name, "type": "User"}


def unknown_keys(model, value):
    """The models themselves let them pass."""
    if isinstance(value, list):
        return [key for item in value for key in unknown_keys(model, item)]
    if not isinstance(value, dict):
        return []
    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    nested = [
        key for name in value if name in fields for m in _models(fields[name]) for key in unknown_keys(m, value[name])
    ]
    return [*(value.keys() - fields.keys()), *nested]


def _models(annotation):
    if typing.get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in typing.get_args(annotation) for model in _models(argument)][:1]


class GitHubDouble(github.GitHubDouble):
    def __init__(self, repository):
        super().__init__(repository)
        self.mistakes = []
        self._faults = []
        # Who holds the token: an app, as in GitHub Actions, or a person. A fork's is read-only.
        self.user = bot("github-actions")
        self.read_only = False
        self.comments = []
        self.routes |= {
            "GET /api/v3/user": self._user,
            r"GET commits/(\w+)/pulls": self._pulls_with,
            r"GET issues/(\d+)/comments": self._comments,
            r"POST issues/(\d+)/comments": self.comment,
            r"PATCH issues/comments/(\d+)": self._edit,
        }

    def __exit__(self, *_):
        super().__exit__()
        assert not self.mistakes

    def fail(self, request, status=502, message="Server Error", *, times=1, headers=None, lost=False):
        """For requests that start like `POST pulls`. A `lost` one takes effect, and the connection is dropped."""
        self._faults += [(request, None if lost else Answer(status, message, headers))] * times

    @property
    def writes(self):
        return [request for request in self.requests if not request.startswith("GET")]

    def answer(self, route, names, given):
        (takes, gives), reads = MODELS[route], route.startswith("GET")
        if self.read_only and not reads:
            raise Answer(403, "Resource not accessible by integration")
        fault = next((one for one in self._faults if self.requests[-1].startswith(one[0])), None)
        if fault:
            self._faults.remove(fault)
            if fault[1]:
                raise fault[1]
        self.mistakes += given.keys() - takes if reads else []
        status, body = super().answer(route, names, given if reads else self._checked(takes, given))
        self.mistakes += unknown_keys(gives, body)
        return None if fault else (status, body)

    def _checked(self, model, body):
        try:
            model.model_validate(body)
        except ValidationError as error:
            raise invalid(str(error)) from None
        if unknown := unknown_keys(model, body):
            raise invalid(f"{unknown[0]} is not a permitted key")
        return body

    def _user(self):
        if self.user["type"] == "Bot":
            raise Answer(403, "Resource not accessible by integration")
        return self.user

    def _pulls_with(self, sha, per_page=30):
        return [pull for pull in self.pulls if pull["head"].get("sha") == sha]

    def _thread(self, number):
        if int(number) not in [pull["number"] for pull in self.pulls]:
            raise Answer(404, "Not Found")
        return f"{self.url}/repos/{NAME}/issues/{number}"

    def _comments(self, number, per_page=30, page=1):
        size = min(int(per_page), 100)
        thread = self._thread(number)
        return [one for one in self.comments if one["issue_url"] == thread][(int(page) - 1) * size :][:size]

    def comment(self, number, body, **author):
        """By the token's holder, unless given a `user`."""
        _require_room(body)
        key = max([0, *(one["id"] for one in self.comments)]) + 1
        links = {"issue_url": self._thread(number), "html_url": f"https://github.example/pull/{number}#comment-{key}"}
        self.comments.append({"id": key, "body": body, "user": self.user, **links, **author})
        return self.comments[-1]

    def _edit(self, key, body):
        """Write access is enough to edit anyone's comment."""
        _require_room(body)
        for one in self.comments:
            if one["id"] == int(key):
                one["body"] = body
                return one
        raise Answer(404, "Not Found")


def _require_room(body):
    if len(body) > MAX_BODY_LENGTH:
        raise invalid("Body is too long (maximum is 65536 characters)")
