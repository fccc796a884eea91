"""The package's exceptions."""

from typing import Any


class Error(Exception):
    """The base of Smelt's exceptions."""


class BundleError(Error):
    """A bundle is missing, damaged, too new, or compiled for a processor that is not this one."""


class InputError(Error, ValueError):
    """An input is missing, unknown, or of a type or shape that the model does not take."""


class RunError(Error, RuntimeError):
    """A model stopped on its data, such as an index out of range."""


class JobError(Error):
    """A model could not be optimized or compiled.

    `failure` and `report` are the server's messages of those names (see report.proto), and `job_id`
    names the job to it. Each is empty if the job did not get that far.
    """

    def __init__(self, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        details = details or {}
        self.failure: dict[str, Any] = details.get("failure", {})
        self.report: dict[str, Any] = details.get("report", {})
        self.job_id: str = details.get("job_id", "")
