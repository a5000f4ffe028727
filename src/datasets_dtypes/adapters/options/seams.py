"""The seams of the group `options`."""

from ..seam_kinds import DATASET, FORMATTING, STREAM, Addition, Around, Decorate, Prepare, Seam, for_options
from . import format_state, pickling, saving, signatures, stream_options, transforms


SEAMS: list[Seam] = for_options(
    Decorate(DATASET, "Dataset.with_format", signatures.shows_options),
    Decorate("dataset_dict", "DatasetDict.with_format", signatures.shows_options),
    Decorate(DATASET, "Dataset.set_transform", transforms.sets_with_a_format),
    Decorate(DATASET, "Dataset.with_transform", transforms.copies_with_a_format),
    Decorate("dataset_dict", "DatasetDict.set_transform", transforms.sets_with_a_format),
    Decorate("dataset_dict", "DatasetDict.with_transform", transforms.copies_with_a_format),
    Decorate(FORMATTING, "CustomFormatter.__init__", transforms.reads_in_the_format),
    Around(DATASET, "Dataset.set_format", format_state.checks_options),
    *(
        Around(DATASET, f"Dataset.{name}", format_state.options_follow_columns)
        for name in ("flatten", "remove_columns", "rename_column", "rename_columns", "select_columns")
    ),
    Around(DATASET, "Dataset.save_to_disk", saving.saves_options),
    Around(DATASET, "Dataset.load_from_disk", saving.loads_options),
    Addition(DATASET, "Dataset.__getstate__", pickling.state_that_stock_opens),
    Prepare(DATASET, "Dataset.__setstate__", ("state",), pickling.state_with_options),
    Around(DATASET, "Dataset.to_iterable_dataset", stream_options.streams_options),
    Decorate("dataset_dict", "IterableDatasetDict.with_format", stream_options.takes_options),
    Decorate(STREAM, "IterableDataset.with_format", stream_options.takes_options),
    *(
        Around(STREAM, f"IterableDataset.{name}", stream_options.keeps_options)
        for name in ("batch", "rename_columns", "select_columns")
    ),
)
