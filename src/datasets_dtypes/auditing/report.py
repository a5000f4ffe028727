"""Show the result of an audit as text, as HTML and as JSON."""

import html
import unicodedata
from dataclasses import dataclass, field
from typing import Any

from datasets.utils.py_utils import size_str

from ..mode.changes import is_number
from .compare import Damage


_HEADINGS = ["column", "declared", "legacy", "new", "changed", "worst: stored -> legacy", "legacy bytes", "new bytes"]


@dataclass
class Field:
    """The findings for one column or field. Its dtypes are sets, since nulls can change them between batches."""

    split: str | None
    path: str
    declared: str
    is_decoded: bool = False
    legacy: set[str] = field(default_factory=set)
    new: set[str] = field(default_factory=set)
    values: int = 0
    changed: int = 0
    worst: Damage = Damage()
    legacy_bytes: int = 0
    new_bytes: int = 0
    legacy_error: str | None = None
    new_error: str | None = None


@dataclass(repr=False)
class Report:
    format: str
    rows: int
    fields: list[Field]

    @property
    def changed(self) -> int:
        """Return how many values legacy reading changes."""
        return sum(each.changed for each in self.fields)

    @property
    def options(self) -> dict[str, Any]:
        """Return the keywords of `with_format` that keep today's dtypes."""
        legacy: dict[str, set[str]] = {}
        for each in self.fields:
            legacy.setdefault(each.path, set()).update(filter(is_number, each.legacy))
        # A column that is float in any batch has nulls, which only a float can hold.
        floats_first = {path: sorted(legacy[path], key=lambda name: ("float" not in name, name)) for path in legacy}
        wanted = {path: dtypes[0] for path, dtypes in floats_first.items() if dtypes}
        numbers = [each for each in self.fields if each.path in wanted]
        changing = [each for each in numbers if each.new != {wanted[each.path]} and each.new != each.legacy]
        options: dict[str, Any] = {}
        by_path = {each.path: wanted[each.path] for each in changing}
        for option, prefixes, usual in (("int_dtype", ("int", "uint"), "int64"), ("float_dtype", "float", "float32")):
            kind = {each.path for each in self.fields if each.declared.startswith(prefixes)}
            if kind & by_path.keys() and all(wanted.get(path) == usual for path in kind):
                options[option] = usual
                by_path = {path: dtype for path, dtype in by_path.items() if path not in kind}
        return {**options, "dtype": by_path} if by_path else options

    @property
    def with_format(self) -> str:
        return f"with_format({', '.join([repr(self.format), *(f'{k}={v!r}' for k, v in self.options.items())])})"

    def to_dict(self) -> dict[str, Any]:
        columns = [
            {
                "split": each.split,
                "column": each.path,
                "declared": each.declared,
                "legacy": sorted(each.legacy),
                "new": sorted(each.new),
                "values": each.values,
                "changed": each.changed,
                "worst": dict(zip(("stored", "legacy"), _worst(each))) if each.changed else None,
                "legacy_bytes": each.legacy_bytes,
                "new_bytes": each.new_bytes,
                "legacy_error": each.legacy_error,
                "new_error": each.new_error,
            }
            for each in self.fields
        ]
        summary = {"format": self.format, "rows": self.rows, "changed": self.changed}
        return {**summary, "columns": columns, "with_format": self.with_format}

    def _table(self) -> list[list[str]]:
        has_splits = any(each.split is not None for each in self.fields)
        rows = [["split"] * has_splits + _HEADINGS]
        rows += [[str(each.split)] * has_splits + _cells(each) for each in self.fields]
        return [[_printable(cell) for cell in row] for row in rows]

    def _notes(self) -> list[str]:
        notes = [
            f"{each.path}: {mode} reading fails. {_shortened(error, 240)}"
            for each in self.fields
            for mode, error in (("legacy", each.legacy_error), ("new", each.new_error))
            if error
        ]
        count = f"{self.changed:,} value{'s' * (self.changed != 1)}" if self.changed else "no value"
        notes.append(f"In {self.rows:,} rows, legacy reading in the {self.format} format changes {count}.")
        return [_printable(note) for note in [*dict.fromkeys(notes), "To keep today's dtypes:"]]

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(_width, column)) for column in zip(*table)]
        table.insert(1, ["-" * width for width in widths])
        lines = ["  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths)) for row in table]
        return "\n".join([*map(str.rstrip, lines), "", *self._notes(), self.with_format])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            content = "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{content}</tr>"

        head, *body = self._table()
        # The classes keep a notebook from reading dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{row("th", head)}</thead>'
            f"<tbody>{''.join(row('td', cells) for cells in body)}</tbody></table>"
            f"{''.join(f'<p>{html.escape(note)}</p>' for note in self._notes())}"
            f"<pre>{html.escape(self.with_format)}</pre></div>"
        )


def _cells(each: Field) -> list[str]:
    if each.is_decoded:
        return [each.path, each.declared, "decoded", "decoded", "-", "", "-", "-"]
    worst = " -> ".join(map(_shortened, _worst(each))) if each.changed else ""
    return [
        each.path,
        each.declared,
        " or ".join(sorted(each.legacy) + ["fails"] * bool(each.legacy_error)) or "-",
        " or ".join(sorted(each.new) + ["fails"] * bool(each.new_error)) or "-",
        f"{each.changed:,} of {each.values:,}",
        worst,
        *(size_str(size) if size else "0" for size in (each.legacy_bytes, each.new_bytes)),
    ]


def _worst(each: Field) -> list[str]:
    stored = each.worst.stored
    was_int = isinstance(stored, float) and each.declared.startswith(("int", "uint"))  # ints with nulls are floats
    return [_show(int(stored) if was_int else stored), _show(each.worst.legacy)]


def _show(value: Any) -> str:
    return repr(value) if isinstance(value, (str, bytes)) else "null" if value is None else str(value)


def _shortened(text: str, most: int = 28) -> str:
    """Shorten the text in the middle, so that lost trailing NULs stay visible."""
    return text if len(text) <= most else f"{text[: most // 2 - 2]}...{text[-(most // 2) :]}"


def _printable(text: str) -> str:
    """Return control characters as escapes, so that a column's name cannot drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
