"""The ways to rank rows, and their form on the wire."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypedDict

import numpy as np
import pyarrow as pa

from grebe._columns import is_a
from grebe.errors import InvalidError


class IndexOptions(TypedDict, total=False):
    metric: str | None
    """For dense vectors: "l2", "cosine", "dot" or "hamming". By default the column's, or else "l2"."""
    params: Mapping[str, Any] | None
    """The type's own settings."""
    replace: bool
    """Rebuild an index that exists, with these settings."""
    full: bool
    """Rebuild all rows, in as few segments as can hold them."""
    id: str | None


class Ranking:
    """A column and a query. The options, such as `weight`, are those of the wire protocol."""

    kind: ClassVar[str]

    def __init__(self, column: str, query: Any, **options: Any) -> None:
        self.column, self.query, self.options = column, query, options

    def __repr__(self) -> str:
        return f"<grebe.{type(self).__name__} on {self.column}>"

    def _encode(self, query: Any) -> Any:
        return query

    def _part(self, batch: bool) -> dict[str, Any]:
        if not batch:
            return {"column": self.column, "query": self._encode(self.query), **self.options}
        if isinstance(self.query, str | Mapping):
            raise InvalidError("a batch needs a list of queries")
        return {"column": self.column, "queries": [self._encode(q) for q in self.query], **self.options}


class Vector(Ranking):
    """Ranks by distance from a vector, or in a column of multi-vectors from a matrix.

    Its options are `metric`, `exact`, `effort` and `weight`.
    """

    kind = "vector"

    def _encode(self, query: Any) -> Any:
        if is_a(query, "torch", "Tensor"):
            query = query.detach().cpu().double()
        elif isinstance(query, pa.Scalar):
            query = query.as_py()
        try:
            numbers = np.asarray(query)
        except ValueError:  # It is ragged.
            numbers = np.empty(())
        if numbers.dtype.kind not in "fiu" or numbers.ndim not in (1, 2):
            raise InvalidError("a vector query is a list of numbers, or for a multi-vector a matrix")
        if numbers.ndim == 2:
            return [self._encode(vector) for vector in numbers]
        if numbers.dtype != "<f4":
            with np.errstate(over="ignore"):
                narrow = numbers.astype("<f4")
            if not np.array_equal(narrow, numbers, equal_nan=True):
                return numbers.tolist()  # Packing would round it.
            numbers = narrow
        return base64.b64encode(numbers.tobytes()).decode()


class Sparse(Ranking):
    """Ranks by dot product with a dict from index to value, or a row of a SciPy sparse matrix."""

    kind = "sparse"

    def _encode(self, query: Any) -> Any:
        if hasattr(query, "tocoo") and query.shape[:-1] in ((), (1,)):
            row = query.tocoo(copy=True)
            row.sum_duplicates()
            return {"indices": row.col, "values": row.data}
        if not isinstance(query, Mapping):
            raise InvalidError("a sparse query is a dict from index to value, or one row of a sparse matrix")
        return dict(query) if "indices" in query else {"indices": list(query), "values": list(query.values())}


class Text(Ranking):
    """Ranks by BM25."""

    kind = "text"

    def _encode(self, query: Any) -> Any:
        return str(query) if isinstance(query, np.str_) else query


def rankings(query: Any) -> Sequence[Ranking] | None:
    """Return the rankings that query is, or None if it is a plain vector or text."""
    if isinstance(query, Ranking):
        return [query]
    if isinstance(query, list | tuple) and query and isinstance(query[0], Ranking):
        if not all(isinstance(part, Ranking) for part in query):
            raise InvalidError("each part of a hybrid search must be a grebe.Vector, Sparse or Text")
        return query
    return None


def kind_of(query: Any, batch: bool) -> type[Ranking]:
    if batch and isinstance(query, list | tuple | np.ndarray) and np.iterable(query) and len(query):
        query = query[0]
    if isinstance(query, str):
        return Text
    return Sparse if isinstance(query, Mapping) or hasattr(query, "tocoo") else Vector


def only_column(schema: pa.Schema, kind: type[Ranking]) -> str:
    """Return the one column that a kind of ranking suits."""
    found = [field.name for field in schema if _kind_for(field.type) is kind]
    if len(found) != 1:
        raise InvalidError(f"name the column to search: the table has {len(found)} for {kind.kind}, {found}")
    return str(found[0])


def _kind_for(dt: pa.DataType) -> type[Ranking] | None:
    if pa.types.is_dictionary(dt):
        return Text if _kind_for(dt.value_type) is Text else None
    if dt in (pa.string(), pa.large_string(), pa.string_view()):
        return Text
    if pa.types.is_map(dt) or (pa.types.is_struct(dt) and {f.name for f in dt} == {"indices", "values"}):
        return Sparse
    element = getattr(dt, "value_type", None)
    if element is None:
        return None
    dense = pa.types.is_floating(element) or element in (pa.int8(), pa.uint8())
    return Vector if dense or _kind_for(element) is Vector else None


def request(by: Sequence[Ranking], batch: bool, **fields: Any) -> dict[str, Any]:
    for ranking in by:
        fields.setdefault(ranking.kind, []).append(ranking._part(batch))
    return fields
