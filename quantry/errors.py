"""The errors that users see: each has a stable code, and a message naming the cause and the fix."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quantry.schemas.job import Job


class QuantryError(Exception):
    """Something went wrong, and the message says what."""

    status: int | None = None
    """The HTTP status, if a service refused a request."""
    request_id: str | None = None
    """That request's id in the service's log."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)  # both, so that it can be pickled across processes
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(QuantryError):
    """The model, the data or the request is at fault, so trying again cannot help."""


class NotFoundError(InputError):
    """The project has no such job, upload or artifact."""


class ConflictError(InputError):
    """The request does not fit the state of things, as when a running job is deleted."""


class UnauthorizedError(QuantryError):
    """The key is missing or wrong, or may not do this."""


class UnavailableError(QuantryError):
    """The service did not serve the request for as long as the client kept trying."""

    retry_after: float | None = None
    """The seconds that the service asked it to wait."""


class RateLimitedError(UnavailableError):
    """The project has made too many requests, or has too many jobs queued."""


class RuntimeRefusal(QuantryError):
    """A device would not load or run a model. Whose fault that is, the caller knows."""

    def __init__(self, cause: Exception | str) -> None:
        super().__init__("runtime_error", " ".join(str(cause).split()))


class JobFailedError(QuantryError):
    """A job on a service failed. A missed budget is a verdict, and not this."""

    job: "Job"


class JobInputError(JobFailedError, InputError):
    """It failed because of its model, data or recipe."""


class JobCanceledError(QuantryError):
    """Someone canceled a job on a service."""

    job: "Job"
