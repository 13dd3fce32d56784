"""The Python client of Grebe, a versioned table service for AI datasets that keep changing.

The adapters `grebe.ray`, `grebe.spark` and `grebe.torch` are imported separately.
"""

from grebe._attach import attach
from grebe._backfill import BackfillResult
from grebe._columns import to_numpy
from grebe._connection import Connection, connect
from grebe._loader import Loader
from grebe._scanner import Scanner
from grebe._search import Sparse, Text, Vector
from grebe._sql import identifier, literal, where
from grebe._table import Table
from grebe._write import Commit
from grebe.errors import (
    AuthError,
    BackfillError,
    ConflictError,
    DataLossError,
    Error,
    ExistsError,
    Failure,
    InvalidError,
    LimitError,
    NotFoundError,
    UnavailableError,
    UnknownOutcomeError,
    UnsupportedError,
)

__all__ = [
    "AuthError",
    "BackfillError",
    "BackfillResult",
    "Commit",
    "ConflictError",
    "Connection",
    "DataLossError",
    "Error",
    "ExistsError",
    "Failure",
    "InvalidError",
    "LimitError",
    "Loader",
    "NotFoundError",
    "Scanner",
    "Sparse",
    "Table",
    "Text",
    "UnavailableError",
    "UnknownOutcomeError",
    "UnsupportedError",
    "Vector",
    "attach",
    "connect",
    "identifier",
    "literal",
    "to_numpy",
    "where",
]
