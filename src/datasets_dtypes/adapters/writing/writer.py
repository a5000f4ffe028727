"""`ArrowWriter`'s batches: the first decides the types, unless features were declared, and the others must fit."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from datasets.features.features import Features, Value, get_nested_type

from ...arrays import layout
from ...features import to_arrow
from ...features.fit import Rule
from ...features.to_arrow import Column
from ...mode import flag
from .calls import Returned


_NULL = Value("null")


def converts(writer: Any, batch_examples: Mapping[str, Any], *args: Any, **kwargs: Any) -> bool:
    """In legacy mode, only for the output of a `map` whose format has the new options."""
    return flag.declared() or any(_cells(values) for values in batch_examples.values())


def write(
    writer: Any,
    batch_examples: Mapping[str, Any],
    writer_batch_size: int | None = None,
    try_original_type: bool | None = True,
) -> None:
    if batch_examples and len(next(iter(batch_examples.values()))) == 0:
        return
    try:
        table = _table(writer, batch_examples, bool(try_original_type))
    except BaseException:
        writer.current_examples = []  # or `finalize` would fail on them again, before the file is cleaned up
        raise
    writer.write_table(table, writer_batch_size)


def _table(writer: Any, batch: Mapping[str, Any], tries_old_type: bool) -> pa.Table:
    known, is_first = writer._features or {}, writer.pa_writer is None
    if is_first:
        writer._infers_types = writer.update_features or not known
    rule = Rule.DECLARED
    if getattr(writer, "_infers_types", False):
        rule = Rule.PREVIOUS if is_first else Rule.SETTLED
    if rule is not Rule.PREVIOUS and (batch.keys() - known.keys() or (not is_first and len(batch) != len(known))):
        raise ColumnMismatch(f"A batch has the columns {list(batch)}, but the features have {list(known)}.")
    as_json = getattr(writer, "on_mixed_types", None) == "use_json"

    columns = {}
    for name in [*(name for name in known if name in batch), *(name for name in batch if name not in known)]:
        # `write_table` has the best words for a value in a column of the null type.
        feature = None if rule is not Rule.PREVIOUS and known[name] == _NULL else known.get(name)
        convert = partial(to_arrow.column, name, narrow_tokens=True, mixed_as_json=as_json)
        columns[name] = _column(convert, batch[name], feature, rule, tries_old_type)
    arrays = [column.array for column in columns.values()]
    if is_first:
        features = Features({name: column.feature for name, column in columns.items()})
        return pa.Table.from_arrays(arrays, schema=features.arrow_schema)
    if all(array.type == type for array, type in zip(arrays, writer.schema.types)):
        return pa.Table.from_arrays(arrays, schema=writer.schema)
    return pa.Table.from_arrays(arrays, names=list(columns))


class ColumnMismatch(KeyError, ValueError):
    """Stock raises the first for a column too many, and the second for one too few."""

    def __str__(self) -> str:
        return str(self.args[0])


def _cells(values: Any) -> list[Returned]:
    """The marks that `map` put on a column: one for a batch, or one for each row."""
    if isinstance(values, Returned):
        return [values]
    return values if type(values) is list and values and isinstance(values[0], Returned) else []


def _column(convert: Callable[..., Column], values: Any, feature: Any, rule: Rule, tries_old_type: bool) -> Column:
    cells = _cells(values)
    tries_old_type = tries_old_type and (not cells or cells[0].tries_old_type)
    tried = feature if tries_old_type or rule is not Rule.PREVIOUS else None
    if not cells:
        return convert(values, tried, rule)

    def from_values(cells: list[Returned]) -> Column:
        return convert(values.value if isinstance(values, Returned) else list(map(_value_of, cells)), tried, rule)

    unchanged = [cell.stored for cell in cells if cell.stored is not None]
    if not unchanged:
        return from_values(cells)
    stored = unchanged[0]
    if len(unchanged) > 1:
        stored = layout.joined(pa.chunked_array([chunk for each in unchanged for chunk in each.chunks], stored.type))
    changed = [cell for cell in cells if cell.stored is None]
    new = from_values(changed) if changed else None
    kept = Column(stored, new.feature if new else feature)
    if kept.feature is None or get_nested_type(kept.feature) != stored.type:
        if any(cell.is_decoded for cell in cells):
            return from_values(cells)
        try:
            kept = convert(stored, kept.feature, Rule.SETTLED if new and rule is Rule.PREVIOUS else rule)
        except (pa.ArrowException, TypeError):
            return from_values(cells)
    if new is None:
        return kept
    # Some rows changed and some did not: put both back in order.
    order = np.argsort(np.argsort([cell.stored is None for cell in cells], kind="stable"))
    both = pa.concat_arrays([layout.joined(kept.array), layout.joined(new.array)])
    return Column(layout.take(both, pa.array(order)), new.feature)


def _value_of(cell: Returned) -> Any:
    return cell.stored.to_pylist()[0] if cell.value is None and cell.stored is not None else cell.value
