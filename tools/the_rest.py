"""The fork's last commit: the whole package, written into the source in place of the pull request's calls."""

import re
import shutil
from pathlib import Path

from datasets_dtypes.seams.table import GROUPS

from . import edits, release, seam_calls, series


MESSAGE = """Add the rest of datasets-dtypes

This is no part of the pull requests. It takes their source out again, and
puts the package in its place, in datasets/dtypes. That adds the format
options, exact writing, JSON and casts, the gather for shuffled rows, and the
flag's other values."""

# For each of upstream's tests that it would fail, a text in the one statement that then runs under the flag.
_PINS = {
    "test_arrow_dataset.BaseDatasetTest.test_map": "try_original_type=True",
    "test_dataset_dict.DatasetDictTest.test_map": "try_original_type=True",
    "test_iterable_dataset.test_format_from_arrow": "next(",
    "test_iterable_dataset.test_iterable_dataset_to_pandas_casts_when_schema_mismatch": "to_pandas()",
    "test_iterable_dataset.test_iterable_dataset_batch_formatted_python_iterable_nullable_and_empty_lists": (
        "ds.batch("
    ),
}
_PAGES = ("reference.md", "reading.md", "writing.md", "loading.md", "training.md", "recipes.md")
# The pull request's tests of what it leaves unfixed, and of its own page.
_OUTDATED = {
    "test_paths_that_keep_the_casts",
    "test_other_dtypes_on_the_page",
    "test_the_ints_of_python_rows_are_int64_whatever_their_values",
    "test_arrow_tables_need_no_features_but_python_rows_do",
    "test_no_rows_of_open_lists_are_flat",  # in the fork they have the shape (0, 0), except in torch
    "test_a_null_makes_floats_only_of_its_own_chunk_of_ragged_rows",  # in the fork, chunks decide no dtype
    "test_a_single_number_reaches_a_function_as_stored_in_numpy_only",  # the fork widens it
    "test_only_steps_that_store_formatted_values_get_new_fingerprints",  # in the fork, more steps get new ones
    "test_the_variable_reaches_a_new_process",
    "test_an_assignment_does_not_reach_a_spawned_worker",
    "test_the_page",
}


def add(fork: Path) -> None:
    """Write the package into `fork`, whose source must be the release's again."""
    source = fork / "src" / "datasets"
    seams = [seam for group in GROUPS for seam in group.seams()]
    seam_calls.add_modules(source, seams)
    for seam in seams:
        seam_calls.write_seam(source, seam)
    seam_calls.hide_from_star_import(source)

    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(release.ROOT / "tests" / "behaviour", fork / "tests" / seam_calls.PACKAGE, ignore=ignored)
    for tests in (fork / name for name in series.TESTS):
        edits.write(tests, edits.without_tests(edits.read(tests), _OUTDATED))
    _add_pages(fork / series.PAGE)
    for test, text in _PINS.items():
        module, function = test.split(".", 1)
        edits.run_under_legacy_flag(fork / "tests" / f"{module}.py", function, text)


def _add_pages(page: Path) -> None:
    """The migration guide takes the place of the pull request's page, with the pages that it links to beside it."""
    docs = release.ROOT / "docs"
    folder = page.with_suffix("")
    for name in _PAGES:
        text = re.sub(r"\s+See\s+\[[^]]*\]\(performance.md[^)]*\)\.", "", edits.read(docs / name))
        edits.write(folder / name, text.replace("](migration.md", f"](../{page.name}"))
    edits.write(page, re.sub(r"\]\((?=\w+\.md)", f"]({folder.name}/", edits.read(docs / "migration.md")))
