"""The follow-ups to the pull request: one for each group of seams, with what it says and which tests it brings."""

import re
from dataclasses import dataclass, field

from . import release


@dataclass(frozen=True)
class FollowUp:
    group: str
    message: str
    # Of tests/behaviour, as a pattern for "file:test". A test goes to the last follow-up that matches it.
    tests: str
    changes_results: bool = True
    # For each of upstream's tests that it would fail, a text in the one statement that then runs under the flag.
    pins: dict[str, str] = field(default_factory=dict)


SERIES = [
    FollowUp(
        "reading",
        """Read every type by a plan, in all four formats

One reader takes the place of the calls in the formatters, so that nulls,
struct fields, strings and times follow their features too. The flag gains
"warn", and parts such as "torch".""",
        "reading:|flag:|ordinary:.*(hint|bfloat16|patched)",
    ),
    FollowUp(
        "options",
        """Add dtype and null options

dtype= takes a dict by column or field. int_dtype=, float_dtype=, nulls=,
fill_null= and writable= are new. They are checked in with_format, and
follow their columns through transforms.""",
        "options:",
        changes_results=False,
    ),
    FollowUp(
        "saving",
        """Save and pickle the format options

They go under a key that older releases ignore.""",
        "options:.*save",
        changes_results=False,
    ),
    FollowUp(
        "gather",
        """Gather shuffled rows straight from Arrow's buffers

A shuffled batch cost one Arrow slice for each row. The chunks of a mapped
table lie in one buffer, so one NumPy index operation copies them out.""",
        "gather:|ordinary:.*vectors",
        changes_results=False,
    ),
    FollowUp("python", "Gather for the python format and with_transform", "gather:.*python", changes_results=False),
    FollowUp(
        "shapes",
        "Read fixed_shape_tensor, and refuse a cast that regroups values",
        "writing:.*(arrow_tensors|regroup)",
    ),
    FollowUp(
        "writing",
        """Keep dtypes and values in from_dict, from_pandas, add_column and add_item

Typed arrays go to Arrow as one buffer. A value that does not fit its
feature is an error that names the column.""",
        "ordinary:.*(loose|null_list|pandas$|2_gb)",
    ),
    FollowUp(
        "map",
        """Keep what map leaves alone, and widen what it has written

A column that comes back unchanged is stored from its Arrow data. A later
batch that needs a wider type widens the earlier ones.""",
        "map:|decoded:|widening:|writing:(?!.*(arrow_tensors|regroup))|ordinary:.*(class_names|buffers|json|cached|no_column)",
        pins={
            "test_arrow_dataset.BaseDatasetTest.test_map": "try_original_type=True",
            "test_dataset_dict.DatasetDictTest.test_map": "try_original_type=True",
        },
    ),
    FollowUp(
        "streams",
        """Give streams the same dtypes and options

Rows stay unformatted between steps, so that a map or filter cannot damage
a column that it leaves alone.""",
        "streams:|parts:|.*(stream|interleave|shards_or_batches|fail_at_once|options_survive)",
        pins={
            "test_iterable_dataset.test_format_from_arrow": "next(",
            "test_iterable_dataset.test_iterable_dataset_to_pandas_casts_when_schema_mismatch": "to_pandas()",
            "test_iterable_dataset.test_iterable_dataset_batch_formatted_python_iterable_nullable_and_empty_lists": (
                "ds.batch("
            ),
        },
    ),
    FollowUp("warnings", "Announce changes to writing in warning mode", "warnings:", changes_results=False),
    FollowUp("casts", "Refuse a cast in which a finite value overflows", "exact:.*(cast|torch|jax|tf_)"),
    FollowUp("pandas", "Give pandas nullable ints where float64 would round", "exact:.*pandas"),
    FollowUp(
        "json",
        """Read and store JSON with every digit

The loader's source names its cache, so JSON files are prepared again.""",
        "exact:.*(takes_what|each_layout|mixed|declared|people)",
    ),
    FollowUp(
        "exports",
        "Write every digit in to_json, and every value in to_csv",
        "exact:.*(json_feature$|to_json|exports|precision|csv|flag)",
        changes_results=False,
    ),
]
SUPPORT = ("__init__", "conftest", "helpers", "oracle", "strategies")
BEHAVIOUR = release.ROOT / "tests" / "behaviour"


def tests_of(follow_up: FollowUp) -> list[tuple[str, str]]:
    """The file and the name of each test that it brings."""
    found = []
    for file in sorted(BEHAVIOUR.glob("test_*.py")):
        for name in re.findall(r"^def (test_\w+)", file.read_text(encoding="utf-8"), re.MULTILINE):
            label = f"{file.stem.removeprefix('test_')}:{name}"
            owners = [each for each in SERIES if re.match(each.tests, label)]
            if not owners:
                raise SystemExit(f"No follow-up in tools/series.py takes the test {label}.")
            found += [(file.name, name)] * (owners[-1] is follow_up)
    return found
