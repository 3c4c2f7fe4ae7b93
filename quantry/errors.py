"""The errors that users see: each has a stable code, and a message naming the cause and the fix."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quantry.schemas.job import Job


class QuantryError(Exception):
    """The base of every error that Quantry raises on purpose.

    Args:
        code: A stable name for the kind of error, such as `file_not_found`, for programs to test.
        message: The cause and the fix, in words for a person.
        fix: Fields that mend the recipe, if any do. Their lists are added to the recipe's, their
            objects are merged with its own, and None removes a key.
    """

    status: int | None = None
    """The HTTP status, if a service refused a request."""
    request_id: str | None = None
    """The id under which the service logged the refused request."""

    def __init__(self, code: str, message: str, fix: dict[str, Any] | None = None) -> None:
        super().__init__(code, message)  # both, so that it can be pickled across processes
        self.code = code
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return self.message


class InputError(QuantryError):
    """The model, the data or the request is at fault, so trying again cannot help."""


class NotFoundError(InputError):
    """The service has no such job, upload or artifact in this project."""


class ConflictError(InputError):
    """The request conflicts with the state of a job, as when a running job is deleted."""


class UnauthorizedError(QuantryError):
    """The API key is missing or wrong, or is not allowed to make this request."""


class UnavailableError(QuantryError):
    """The service stayed unreachable or busy for as long as the client kept trying."""

    retry_after: float | None = None
    """The seconds that the service asked the client to wait, if it said."""


class RateLimitedError(UnavailableError):
    """The project has made too many requests, or has too many jobs queued."""


class RuntimeRefusal(QuantryError):
    """A device would not load or run a model. The caller decides whose fault that is."""

    def __init__(self, cause: Exception | str) -> None:
        super().__init__("runtime_error", " ".join(str(cause).split()))


class JobFailedError(QuantryError):
    """A job on a service ended with an error. A missed budget is a verdict, not an error."""

    job: "Job"
    """The record of the job, as the service last gave it."""


class JobInputError(JobFailedError, InputError):
    """A job on a service failed because of its model, its data or its recipe."""


class JobCanceledError(QuantryError):
    """A job on a service was canceled before it had a result."""

    job: "Job"
    """The record of the job, as the service last gave it."""
