"""A stand-in for DataHub Core 1.6, on loopback. It imports neither Django nor `lineage`, so that it can check them."""

from evaluation.sandbox.errors import SandboxError
from evaluation.sandbox.loading import LoadReport
from evaluation.sandbox.rest.log import LoggedRequest
from evaluation.sandbox.sandbox import Sandbox

__all__ = ["LoadReport", "LoggedRequest", "Sandbox", "SandboxError"]
