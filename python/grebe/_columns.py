"""One column, between Arrow and what else people have."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from grebe.errors import InvalidError

CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)


def is_a(value: Any, module: str, name: str) -> bool:
    """Test for an optional library's class. If the library is not imported, nothing is one."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def _is_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def to_column(
    name: str, values: Any, type: pa.DataType | None = None, row_ids: Sequence[int] | None = None
) -> pa.Array | pa.ChunkedArray:
    """Convert values, one for each row. An error names the row, by its ID if those are given."""
    if isinstance(values, str | bytes | Mapping) or not (_is_sparse(values) or hasattr(values, "__len__")):
        raise InvalidError(f"column {name!r} needs a value for each row, not one {values.__class__.__name__}")
    if is_a(values, "torch", "Tensor"):
        values = values.detach().cpu().numpy()
    try:
        return _convert(values, type)
    except CONVERSION_ERRORS as error:
        if _is_sparse(values) or getattr(values, "ndim", 1) == 0 or not len(values):
            raise InvalidError(f"column {name!r}: {error}") from None
        rows = values.iloc if hasattr(values, "iloc") else values
        row = _first_bad(len(values), lambda n: _convert(rows[:n], type))
        place = f"row {row}" if row_ids is None else f"row ID {row_ids[row]}"
        raise InvalidError(f"column {name!r}, {place}: {error}") from None


def _first_bad(count: int, convert_first: Callable[[int], object]) -> int:
    good, bad = 0, count
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            convert_first(middle)
            good = middle
        except CONVERSION_ERRORS:
            bad = middle
    return good


def _convert(values: Any, type: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        column = values
    elif isinstance(values, np.ndarray) and values.ndim > 1:
        column = _from_matrix(np.asarray(values) if isinstance(values, np.matrix) else values)
    elif _is_sparse(values):
        column = _from_sparse(values)
    elif is_a(values, "polars", "Series"):
        column = values.to_arrow()
    elif isinstance(values, list | tuple) and _is_sparse(next((v for v in values if v is not None), None)):
        rows = [None if v is None else _from_sparse(v.reshape(1, -1))[0] for v in values]
        column = pa.array(rows, next(row.type for row in rows if row is not None))
    elif type is not None and _loses_quietly(type):
        column = pa.array(values)
        _check_fields(column.type, type)
    else:
        return pa.array(values, type)
    if type is None or column.type == type:
        return column
    sizes = [t.list_size for t in (type, column.type) if pa.types.is_fixed_size_list(t)]
    if len(set(sizes)) == 2:
        raise ValueError(f"expected dimension {sizes[0]}, got {sizes[1]}")
    return column.cast(type)


def _loses_quietly(type: pa.DataType) -> bool:
    """Asked for these, pyarrow would truncate floats, split text or drop fields, where a cast refuses."""
    if pa.types.is_map(type) or any(pa.types.is_map(type.field(i).type) for i in range(type.num_fields)):
        return False  # Python has nothing that pyarrow takes for a map unasked.
    if hasattr(type, "value_field"):
        return _loses_quietly(type.value_type) or pa.types.is_string(type.value_type)
    return bool(pa.types.is_integer(type) or pa.types.is_struct(type))


def _check_fields(given: pa.DataType, wanted: pa.DataType) -> None:
    if pa.types.is_struct(given) and pa.types.is_struct(wanted):
        for field in given:
            if wanted.get_field_index(field.name) < 0:
                raise ValueError(f"field {field.name!r} is not in {wanted}")
            _check_fields(field.type, wanted.field(field.name).type)
    elif hasattr(given, "value_field") and hasattr(wanted, "value_field"):
        _check_fields(given.value_type, wanted.value_type)


def _from_matrix(matrix: NDArray[Any]) -> pa.Array:
    if 0 in matrix.shape[1:]:
        raise ValueError("a vector needs at least one dimension")
    column = pa.array(matrix.reshape(-1))
    for size in reversed(matrix.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def _from_sparse(matrix: Any) -> pa.Array:
    """Return the struct of two lists that the server stores as a sparse vector."""
    if matrix.ndim != 2:
        raise ValueError("a sparse matrix needs two dimensions")
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    offsets = pa.array(rows.indptr).cast(pa.int32())
    values = pa.array(rows.data) if rows.dtype.kind == "f" else pa.array(rows.data).cast(pa.float32())
    lists = [pa.ListArray.from_arrays(offsets, v) for v in (pa.array(rows.indices).cast(pa.uint32()), values)]
    return pa.StructArray.from_arrays(lists, ["indices", "values"])


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Return a column as an array, and vectors as a matrix.

    Numbers in one chunk with no nulls are not copied, so the result is read-only. A null float or
    float vector becomes NaN.
    """
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column.type, pa.FixedShapeTensorType) and not column.type.permutation:
        return to_numpy(column.storage).reshape(len(column), *column.type.shape)
    if not pa.types.is_fixed_size_list(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    size = column.type.list_size
    items = to_numpy(column.values.slice(column.offset * size, len(column) * size))
    matrix = items.reshape(len(column), size, *items.shape[1:])
    if column.null_count:
        matrix = matrix.astype(matrix.dtype if matrix.dtype.kind in "fO" else np.float64)
        matrix[to_numpy(column.is_null())] = None if matrix.dtype.kind == "O" else np.nan
    return matrix
