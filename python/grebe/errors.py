"""What the client raises. After any error but UnknownOutcomeError, the table is unchanged."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Error(Exception):
    """The base of every error here."""


class InvalidError(Error, ValueError):
    """A malformed request or filter, an unknown column, or a wrong type or dimension."""


class NotFoundError(Error, LookupError):
    """No such table, version, tag, row, key or upload."""


class ExistsError(Error):
    """The table or primary key is taken."""


class ConflictError(Error):
    """Someone else changed what this write is based on."""

    uploads: Sequence[str] = ()
    """The refused rows, still staged, for `Table.commit` with `on_conflict`."""


class AuthError(Error):
    """The credentials are missing, wrong, or do not allow this."""


class DataLossError(Error):
    """A stored file is damaged or missing."""


class LimitError(Error):
    """The server's limit on messages, calls or memory was reached, or its disk is full."""


class UnsupportedError(Error):
    """An action, type or format that cannot be handled."""


class UnavailableError(Error, ConnectionError):
    """The server could not be reached, even by retrying."""


class UnknownOutcomeError(Error):
    """A commit may have happened. Repeating the call with this `id` has one effect."""

    id: str | None = None


class Failure(NamedTuple):
    """A row on which a backfill's function raised."""

    row_id: int
    error: str


class BackfillError(Error):
    """A backfill's function failed on too many rows. Finished parts stay staged for the next call."""

    failures: Sequence[Failure] = ()


_KINDS: dict[str, type[Error]] = {
    "invalid argument": InvalidError,
    "not found": NotFoundError,
    "already exists": ExistsError,
    "aborted": ConflictError,
    "unauthenticated": AuthError,
    "unauthorized": AuthError,
    "permission denied": AuthError,
    "data loss": DataLossError,
    "resource exhausted": LimitError,
    "unimplemented": UnsupportedError,
    "unavailable": UnavailableError,
    "cancelled": UnavailableError,  # as a stopping server ends its calls
    "unknown": UnknownOutcomeError,
}
_STATUS = re.compile(r"(?:Flight|gRPC) returned ([a-z -]+?)(?: error)?,? (?:with|and) message: ")
_UNKNOWN = re.compile(r"Flight RPC failed with message: |gRPC call failed with message: ")
_DEBUG = re.compile(r"\. (?:gRPC client debug context|Client context|Detail): ")
_CANCELLED = re.compile(r"(?:Flight|gRPC) cancelled call, with message: ")


def translate(error: Exception) -> Error:
    """Type an error of pyarrow's, which keeps the gRPC code only in its text."""
    text = str(error)
    kind = Error
    if status := _STATUS.search(text):
        kind = _KINDS.get(status[1], Error)
    elif status := _UNKNOWN.search(text):
        kind = UnknownOutcomeError
    elif status := _CANCELLED.search(text):
        kind = UnavailableError
    typed = kind(_DEBUG.split(text[status.end() :] if status else text)[0])
    if isinstance(typed, ConflictError):
        typed.uploads = re.findall(r"staged as upload ([\w-]+)\)$", str(typed))
    return typed
