"""The errors that users see: each has a stable code, and a message naming the cause and the fix."""


class QuantryError(Exception):
    """Something went wrong, and the message says what."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class InputError(QuantryError):
    """The model, the data or the request is at fault, so trying again cannot help."""
