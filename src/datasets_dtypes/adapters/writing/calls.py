"""Call a `map` function on formatted values, and tell what it changed from what it left alone.

Datasets and streams share this. They differ in their source, which is what a function's input is made from.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from datasets import Image

from ...arrays.plan import Leaf, Promotion
from ...features import comparing, kinds
from ...features.kinds import ByName
from ...mode import changes, flag, notices
from .. import internals
from ..reading import formatter


Source = TypeVar("Source")
Notes = dict[str, object]  # for each column, a snapshot or outline of the value that the function got


class FunctionInputs(NamedTuple):
    """What a function got in one call."""

    item: Any  # the row or batch, which the function may change
    notes: Notes
    values: Mapping[str, object] = {}  # the objects that were in it
    promoted: Mapping[str, Leaf] = {}  # by path


class Call(Generic[Source]):
    def __init__(
        self,
        function_formatter: internals.Formatter,
        input_columns: Sequence[str] | None,
        features: ByName,
        target: ByName | None,
        promotion: Promotion = Promotion(),
    ) -> None:
        formatter.promote(function_formatter, promotion)
        self.formatter = function_formatter
        self.mode = flag.mode()
        self.promotes = formatter.is_tensor_formatter(function_formatter) and self.mode.is_declared
        self.input_columns = input_columns
        self.media = {name for name, feature in features.items() if kinds.has_media(feature)}
        self.images = {name for name in self.media if kinds.has_dtype(features[name], Image.dtype)}
        # Under a new feature, a value is encoded afresh.
        self.retyped = {name for name, feature in (target or {}).items() if features.get(name, feature) != feature}

    def read(self, source: Source, names: Sequence[str] | None) -> Any:
        """Return these columns of the source, or all of them, as the function sees them."""
        raise NotImplementedError

    def finish(self, source: Source, given: FunctionInputs, output: object) -> object:
        """Return what `datasets` gets in place of the function's output."""
        raise NotImplementedError

    def same(self, name: str, returned: object, before: object) -> bool:
        return comparing.same(returned, before)

    def watches(self, source: Source, name: str) -> bool:
        """Return whether it matters if the function leaves this column alone."""
        return True

    def note(self, name: str, value: object) -> object:
        return comparing.outline(value) if name in self.media else comparing.Snapshot.of(value) or value

    def format_inputs(self, source: Source) -> FunctionInputs:
        promoted: dict[str, Leaf] = {}
        if self.promotes:
            promoted = formatter.conversion_for(self.formatter).reader.promoted
            promoted.clear()
        inputs = self.read(source, self.input_columns)
        if type(inputs) is not dict:
            return FunctionInputs(inputs, {})
        if promoted and notices.is_due("promotion"):
            self._give_notice(promoted.values())
        notes = {name: self.note(name, value) for name, value in inputs.items() if self.watches(source, name)}
        return FunctionInputs(inputs, notes, dict(inputs), dict(promoted))

    def _give_notice(self, promoted: Iterable[Leaf]) -> None:
        backend = formatter.conversion_for(self.formatter).reader.backend
        for leaf in promoted:
            if leaf.dtype != backend.default_dtype(leaf.stored):
                changes.notice_promotion(backend.name, leaf.path, leaf.stored, leaf.dtype)

    def wrap(self, function: Callable[..., Any]) -> Callable[..., object]:
        def arguments(inputs: Any) -> list[object]:
            return [inputs] if self.input_columns is None else [inputs[name] for name in self.input_columns]

        def wrapper(source: Source, /, *extra: object, **kwargs: object) -> object:
            given = self.format_inputs(source)
            output = function(*arguments(given.item), *extra, **kwargs)
            return self.finish(source, given, output)

        async def async_wrapper(source: Source, /, *extra: object, **kwargs: object) -> object:
            given = self.format_inputs(source)
            output = await function(*arguments(given.item), *extra, **kwargs)
            return self.finish(source, given, output)

        return async_wrapper if inspect.iscoroutinefunction(function) else wrapper

    def left_alone(self, source: Source, notes: Notes, values: Mapping[str, object], names: Iterable[str]) -> set[str]:
        """Return those of `names` whose values are what the function got."""
        kept = set()
        doubtful = []
        for name in names:
            is_same = self._compare_with_note(name, values[name], notes.get(name, source))
            if is_same is None:
                doubtful.append(name)
            elif is_same:
                kept.add(name)
        if doubtful:  # read again, since the function may have changed them in place
            fresh = self.read(source, doubtful)
            kept.update(name for name in doubtful if self.same(name, values[name], fresh[name]))
        return kept

    def _compare_with_note(self, name: str, value: object, note: object) -> bool | None:
        """Return whether a value is what the function got, or None if the note cannot tell."""
        if name in self.media:
            return None if comparing.are_the_objects(value, note) else False
        if type(note) is comparing.Serialized:
            return note == comparing.Serialized.of(value)
        if type(note) is comparing.Snapshot and type(value) is note.kind:
            snapshot = comparing.Snapshot.of(value)
            return None if snapshot is None else snapshot == note
        return self.same(name, value, note) if comparing.is_immutable(note) else None
