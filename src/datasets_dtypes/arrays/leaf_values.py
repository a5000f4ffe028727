"""Convert flat Arrow values to a 1-D NumPy array, with the casts and the null handling that a plan asks for."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from . import arrow_bugs, layout
from .casts import Array, ValueDoesNotFit, cast, has_nan, objects
from .plan import Leaf, UnusableFill


def refuse_nulls(path: str) -> ValueError:
    return ValueError(
        f"Column {path!r} holds a null, and the format has nulls='raise'. "
        "Replace it with fill_null=, filter its row out, or use nulls='nan'."
    )


def read(leaf: Leaf, array: pa.Array | pa.ChunkedArray) -> Array:
    # Strings are returned as objects. The caller converts them to `<U` once it has split them into rows.
    if array.null_count:
        if isinstance(leaf.fill, UnusableFill):
            raise ValueError(leaf.fill.message)
        if leaf.fill is None and leaf.nulls == "raise":
            raise refuse_nulls(leaf.path)
        if leaf.fill is not None and leaf.kind != "number":
            array = layout.chunked([arrow_bugs.with_kernels(chunk) for chunk in layout.chunks_of(array)])
            array = array.fill_null(leaf.fill)
    if leaf.kind == "number":
        return _numbers_with_nulls(leaf, array) if array.null_count else _numbers(leaf, array)
    if leaf.kind == "temporal":
        return _temporal(leaf, array)
    if leaf.kind in ("text", "bytes"):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    return objects(array.to_pylist())


def finish(leaf: Leaf, values: Array) -> Array:
    """Apply the plan's dtype and options to numbers without nulls. The result may be `values` itself."""
    values = converted(leaf, values)
    if not leaf.writable:
        values.flags.writeable = False
    return np.ma.MaskedArray(values, mask=np.zeros(values.shape, bool)) if leaf.nulls == "mask" else values


def converted(leaf: Leaf, values: Array) -> Array:
    """Return numbers in the plan's dtype, or raise an error that names the column, the value and the remedy."""
    if leaf.is_legacy:
        with np.errstate(over="ignore"):
            return values.astype(leaf.dtype, copy=False)
    try:
        if leaf.limits:
            leaf.limits.check(values)
        return cast(values, leaf.dtype, truncate=leaf.truncate)
    except ValueDoesNotFit as error:
        remedy = f"Ask for a dtype that can, with dtype={{{leaf.path!r}: ...}}."
        if leaf.narrowed:
            remedy = 'JAX has no 64-bit types until jax.config.update("jax_enable_x64", True).'
        dtype = leaf.asked if leaf.limits else leaf.dtype
        raise ValueError(f"Column {leaf.path!r} holds {error.value!r}, which {dtype} cannot hold. {remedy}") from None


def _stored_values(leaf: Leaf, array: pa.Array | pa.ChunkedArray, copy: bool) -> Array:
    """Return the stored values. With `copy`, they are writable and share no memory with the dataset."""
    values = layout.values_view(layout.joined(array), leaf.stored)
    was_joined = isinstance(array, pa.ChunkedArray) and array.num_chunks > 1
    return values.copy() if copy and not (was_joined and values.flags.writeable) else values


def _numbers(leaf: Leaf, array: pa.Array | pa.ChunkedArray) -> Array:
    if leaf.dtype == leaf.stored:
        return finish(leaf, _stored_values(leaf, array, copy=leaf.writable))
    chunks = layout.chunks_of(array)
    if len(chunks) == 1 or leaf.dtype.kind not in "biuf":
        return finish(leaf, _stored_values(leaf, array, copy=False))
    # Chunk by chunk, so that the column is never in memory in both dtypes.
    result = np.empty(len(array), leaf.dtype)
    start = 0
    for chunk in chunks:
        result[start : start + len(chunk)] = converted(leaf, layout.values_view(chunk, leaf.stored))
        start += len(chunk)
    return finish(leaf, result)


def _numbers_with_nulls(leaf: Leaf, array: pa.Array | pa.ChunkedArray) -> Array:
    values = _stored_values(leaf, array, copy=True)
    missing = layout.missing(array)
    values[missing] = 0
    if leaf.fill is not None or leaf.nulls == "mask" or has_nan(leaf.dtype):
        values = converted(leaf, values)
        if leaf.fill is not None:
            values[missing] = leaf.fill
            return finish(leaf, values)
        if has_nan(values.dtype):
            values[missing] = np.nan
        values.flags.writeable = leaf.writable
        return np.ma.MaskedArray(values, mask=missing) if leaf.nulls == "mask" else values
    if leaf.asked is not None and (leaf.dtype.kind in "biu" or leaf.limits):
        raise ValueError(
            f"Column {leaf.path!r} holds a null, which {leaf.dtype} cannot hold. "
            "Replace it with fill_null=, ask for a float dtype, or use nulls='mask' in the numpy format."
        )
    result = _with_nan_or_none(leaf, converted(leaf, values), missing)
    result.flags.writeable = leaf.writable
    return result


def _with_nan_or_none(leaf: Leaf, values: Array, missing: Array) -> Array:
    """Return ints as floats with NaN for nulls if that is exact, and else as objects with None."""
    if values.dtype.kind in "iu":
        with suppress(ValueDoesNotFit):
            floats = cast(values, leaf.nan_dtype, exact=not leaf.is_legacy)
            floats[missing] = np.nan
            return floats
    values = values.astype(object)
    values[missing] = None
    return values


def _temporal(leaf: Leaf, array: pa.Array | pa.ChunkedArray) -> Array:
    values = _stored_values(leaf, array, copy=leaf.writable or array.null_count > 0)
    values = values.astype(np.int64, copy=False).view(leaf.dtype)
    if array.null_count:
        values[layout.missing(array)] = np.array("NaT", dtype=leaf.dtype)
    if not leaf.writable:
        values.flags.writeable = False
    return values
