"""Call a `map` function on formatted values, and tell what it changed from what it left alone.

Datasets and streams share this. They differ in their source, which is what a function's input is made from.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from ...features import comparing, kinds
from ...features.kinds import ByName
from . import narrow_inputs


Source = TypeVar("Source")
Notes = dict[str, object]  # for each column, what is known of the value that the function got


class Call(Generic[Source]):
    def __init__(self, input_columns: Sequence[str] | None, features: ByName, target: ByName | None) -> None:
        self.input_columns = input_columns
        self.narrow: narrow_inputs.NarrowInputs | None = None
        self.media = {name for name, feature in features.items() if kinds.has_media(feature)}
        # Under a new feature, a value is encoded afresh.
        self.retyped = {name for name, feature in (target or {}).items() if features.get(name, feature) != feature}

    def read(self, source: Source, names: Sequence[str] | None) -> Any:
        """These columns of the source, or all of them, as the function sees them."""
        raise NotImplementedError

    def finish(self, source: Source, inputs: object, notes: Notes, output: object) -> object:
        """What `datasets` gets in place of the function's output."""
        raise NotImplementedError

    def same(self, name: str, returned: object, before: object) -> bool:
        return comparing.same(returned, before)

    def note(self, name: str, value: object) -> object:
        return comparing.outline(value) if name in self.media else value

    def hand_over(self, source: Source) -> tuple[Any, Notes]:
        inputs = self.read(source, self.input_columns)
        if type(inputs) is not dict:
            return inputs, {}
        return inputs, {name: self.note(name, value) for name, value in inputs.items()}

    def wrap(self, function: Callable[..., Any]) -> Callable[..., object]:
        narrow = self.narrow

        def arguments(inputs: Any) -> list[object]:
            if narrow is not None:
                narrow.hand_over(inputs)
            return [inputs] if self.input_columns is None else [inputs[name] for name in self.input_columns]

        def finish(source: Source, inputs: object, notes: Notes, output: object) -> object:
            if narrow is not None:
                output = narrow.take_back(inputs, output)
            return self.finish(source, inputs, notes, output)

        def wrapper(source: Source, /, *extra: object, **kwargs: object) -> object:
            inputs, notes = self.hand_over(source)
            try:
                output = function(*arguments(inputs), *extra, **kwargs)
            except Exception as error:
                narrow_inputs.hide_checks(error.__traceback__)
                raise
            return finish(source, inputs, notes, output)

        async def async_wrapper(source: Source, /, *extra: object, **kwargs: object) -> object:
            inputs, notes = self.hand_over(source)
            try:
                output = await function(*arguments(inputs), *extra, **kwargs)
            except Exception as error:
                narrow_inputs.hide_checks(error.__traceback__)
                raise
            return finish(source, inputs, notes, output)

        return async_wrapper if inspect.iscoroutinefunction(function) else wrapper

    def left_alone(self, source: Source, notes: Notes, values: Mapping[str, object], names: Iterable[str]) -> set[str]:
        """Those of `names` whose values are what the function got."""
        kept = set()
        mutable = []
        for name in names:
            before = notes.get(name, source)
            if name in self.media:
                if comparing.are_the_objects(values[name], before):
                    mutable.append(name)
            elif isinstance(before, comparing.Serialized):
                if before == comparing.Serialized.of(values[name]):
                    kept.add(name)
            elif not comparing.is_immutable(before):
                mutable.append(name)
            elif self.same(name, values[name], before):
                kept.add(name)
        if mutable:  # read again, since the function may have changed them in place
            fresh = self.read(source, mutable)
            kept.update(name for name in mutable if self.same(name, values[name], fresh[name]))
        return kept
