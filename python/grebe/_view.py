"""A table as HTML, for notebooks. All that comes from the table is escaped."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import pyarrow as pa

ROWS = 5
_CHARACTERS = 80
_ITEMS = 4


def _shown(value: pa.Scalar) -> str:
    if not value.is_valid:
        return "null"
    if isinstance(value, pa.ListScalar):
        items = ", ".join(_shown(item) for item in value.values[:_ITEMS])
        return f"[{items}, … {len(value)} in all]" if len(value) > _ITEMS else f"[{items}]"
    if isinstance(value, pa.StructScalar):
        return "{" + ", ".join(f"{name}: {_shown(item)}" for name, item in value.items()) + "}"
    if pa.types.is_floating(value.type):
        return f"{value.as_py():.4g}"
    plain = value.as_py()
    return f"{len(plain):,} bytes" if isinstance(plain, bytes) else str(plain)


def _row(tag: str, cells: Iterable[str]) -> str:
    cut = (text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…" for text in cells)
    # A dollar sign would start a formula in Jupyter, unless MathJax is told to keep out.
    opening = f'<{tag} class="tex2jax_ignore mathjax_ignore">'
    return "<tr>" + "".join(f"{opening}{escape(text)}</{tag}>" for text in cut) + "</tr>"


def _coverage(column: Mapping[str, Any]) -> str:
    notes = [f"{rows:,} by {producer}" for producer, rows in column["producers"].items() if producer]
    return ", ".join(notes + [f"{column[kind]:,} {kind}" for kind in ("unwritten", "stale") if column[kind]])


def render(description: Mapping[str, Any], head: pa.Table) -> str:
    columns = description["columns"]
    title = f"version {description['version']}, {description['rows']:,} rows, {description['bytes']:,} bytes"
    header = _row("th", (c["name"] for c in columns)) + _row("td", (c["type"] for c in columns))
    if any(coverage := [_coverage(c) for c in columns]):
        header += _row("td", coverage)
    body = "".join(_row("td", (_shown(head[c["name"]][i]) for c in columns)) for i in range(len(head)))
    return (
        f"<div><p><b>{escape(description['table'])}</b>: {escape(title)}</p>"
        f"<table><thead>{header}</thead><tbody>{body}</tbody></table></div>"
    )
