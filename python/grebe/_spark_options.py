"""Spark's options, which are all text, as the client's arguments."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from grebe import _channel
from grebe._address import address_of
from grebe._table import Table
from grebe.errors import InvalidError

Parsers = Mapping[str, Callable[[str], Any]]


def _names(text: str) -> list[str]:
    """Read `a, b`, or a JSON list for names that have commas."""
    return list(json.loads(text)) if text.startswith("[") else [name.strip() for name in text.split(",")]


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("it must be true or false")
    return text.lower() == "true"


def _version(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


_CONNECTION: Parsers = {
    **dict.fromkeys(("uri", "token", "username", "password", "tls_ca", "tls_cert", "tls_key"), str),
    "allow_plaintext": _flag,
    "retry_seconds": float,
}
READ: Parsers = {
    **dict.fromkeys(("filter", "pending", "producer"), str),
    **dict.fromkeys(("version", "since"), _version),
    **dict.fromkeys(("limit", "partitions", "partition_bytes"), int),
    **dict.fromkeys(("with_row_id", "pushdown"), _flag),
    "columns": _names,
}
WRITE: Parsers = {
    **dict.fromkeys(("mode", "producer", "group", "format", "on_conflict", "id"), str),
    **dict.fromkeys(("inputs", "primary_key"), _names),
    **dict.fromkeys(("dimensions", "lineage"), json.loads),
    **dict.fromkeys(("mix_producers", "replace_schema"), _flag),
    "read_version": _version,
}


def parse(options: Mapping[str, str], parsers: Parsers) -> tuple[Table, dict[str, Any]]:
    """Return the table that the options name, and the other options' values."""
    known = {"path": str, **_CONNECTION, **parsers}
    values = {}
    for name, text in options.items():
        if name not in known:
            raise InvalidError(f"unknown option {name!r}: there are {', '.join([*_CONNECTION, *parsers])}")
        try:
            values[name] = known[name](text)
        except ValueError as error:
            raise InvalidError(f"option {name!r} is {text!r}: {error}") from None
    if "uri" not in values or "path" not in values:
        raise InvalidError('give option("uri", SERVER_OR_STORE), and the table\'s name to load() or save()')
    address = address_of(**{name: values.pop(name) for name in _CONNECTION if name in values})
    return Table(_channel.shared(address), values.pop("path")), values
