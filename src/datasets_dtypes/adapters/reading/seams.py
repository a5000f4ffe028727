"""The seams of the group `reading`."""

from dataclasses import replace

from ...mode import flag
from ..seam_kinds import DATASET, STREAM, Around, Guard, Prepare, Seam, Setting, for_options
from . import fingerprints, formatter, without_writing


_FORMATTERS = {
    "formatting.np_formatter": "NumpyFormatter",
    "formatting.torch_formatter": "TorchFormatter",
    "formatting.jax_formatter": "JaxFormatter",
    "formatting.tf_formatter": "TFFormatter",
}


def in_each_formatter(guard: Guard) -> list[Seam]:
    places = _FORMATTERS.items()
    return for_options(*(replace(guard, module=module, names=f"{name}.{guard.names}") for module, name in places))


SEAMS: list[Seam] = [
    Setting("config", "__getattr__", flag.attach),
    *in_each_formatter(Guard("", "format_row", formatter.converts_tables, formatter.format_row)),
    *in_each_formatter(Guard("", "format_column", formatter.converts_tables, formatter.format_column)),
    *in_each_formatter(Guard("", "format_batch", formatter.converts_tables, formatter.format_batch)),
    Prepare("fingerprint", "format_kwargs_for_fingerprint", ("kwargs",), fingerprints.salt_transform),
]
# These are bound only where the group `writing` is off.
WITHOUT_WRITING: list[Seam] = [
    Around(DATASET, "Dataset.map", without_writing.maps_promoted),
    Around(STREAM, "IterableDataset.map", without_writing.steps_promoted),
    Around(STREAM, "IterableDataset.filter", without_writing.steps_promoted),
    Setting(STREAM, "FormattingConfig.format_type", without_writing.format_name),
    Around("formatting", "get_formatter", without_writing.takes_format_names, acts=None),
    *in_each_formatter(Guard("", "recursive_tensorize", formatter.converts_nests, formatter.tensorize)),
]
