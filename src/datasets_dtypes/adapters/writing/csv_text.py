"""pandas types each chunk of a CSV file on its own, so "007" in a column of text can arrive as 7."""

from collections.abc import Callable, Iterator
from itertools import islice

import pyarrow as pa

from ...arrays import layout
from ...features import kinds
from ...features.kinds import ByName
from ..internals import Keyed


def parsed_columns(table: pa.Table, features: ByName) -> list[str]:
    """The columns of text that hold numbers or bools in this table."""
    return [
        name
        for name, array in zip(table.column_names, table.columns)
        if layout.number_dtype(array.type) is not None
        and kinds.is_text(features.get(name))
        and array.null_count < len(array)
    ]


class SecondReading:
    """Follows a loader through its files, and reads a file again once one of its chunks needs that."""

    def __init__(self, read_as_text: Callable[[object, ByName], Keyed]) -> None:
        self._read_as_text = read_as_text
        self._opened: tuple[object, ByName] | None = None
        self._chunks: Iterator[tuple[object, pa.Table]] = iter(())
        self._position = 0

    def with_text(self, table: pa.Table, features: ByName, file: object, chunk_number: int) -> pa.Table:
        names = parsed_columns(table, features)
        if not names:
            return table
        text_features = {name: feature for name, feature in features.items() if kinds.is_text(feature)}
        if self._opened != (file, text_features) or chunk_number < self._position:
            self._opened = (file, text_features)
            self._chunks = self._read_as_text(file, text_features)
            self._position = 0
        _, as_text = next(islice(self._chunks, chunk_number - self._position, None))
        self._position = chunk_number + 1
        columns = dict(zip(table.column_names, table.columns))
        columns.update((name, as_text[name]) for name in names)
        return pa.table(columns)
