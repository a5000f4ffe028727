"""Check the options when a format is set, and carry them along as columns come, go and get new names."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from datasets.features.features import get_nested_type
from datasets.formatting import get_format_type_from_alias

from ...arrays import options, paths, plan
from ...arrays.backends import BACKENDS
from ...mode import flag
from ..internals import TRANSFORM_FORMAT, TRANSFORM_OPTIONS, Dataset
from ..reading.formatter import check_backend
from ..seam_kinds import UpstreamCall


_BY_PATH = ("dtype", "fill_null")


class Checked(dict[str, Any]):
    """Format keywords that were checked once. In a derived dataset, entries for missing columns are dropped."""


def handles(format: str | None, keywords: Mapping[str, Any]) -> bool:
    """Return whether we handle these keywords. In legacy mode we do so only if stock lacks one of them."""
    return format in BACKENDS and bool(keywords) and (flag.mode().is_declared or options.any_new(format, keywords))


def check(format: str, keywords: Mapping[str, Any], features: Any, columns: Iterable[str] | None = None) -> None:
    """Raise for any option that cannot work. Without `features`, the names of columns go unchecked."""
    parsed = options.parse(keywords)
    backend = BACKENDS[format]()
    check_backend(parsed, backend)
    valid = (*options.NAMES, *backend.keywords)
    for name in keywords:
        if name not in (*valid, "token_per_repo_id"):
            raise ValueError(f"The {format} format has no option {name!r}. Its options are {', '.join(valid)}.")
    if features is None:
        return
    nodes = _nodes(format, keywords, features)
    _check_paths(keywords, nodes)
    names = [name for name in features if columns is None or name in columns]
    formatted = [leaf for name in names for leaf in plan.leaves_of(nodes[name])]
    for leaf in formatted:
        if isinstance(leaf.fill, plan.UnusableFill):
            raise ValueError(leaf.fill.message)
    if parsed.fill is not None and formatted and all(leaf.fill is None for leaf in formatted):
        raise ValueError(
            f"fill_null={parsed.fill!r} fits none of the columns {[leaf.path for leaf in formatted]}. "
            "Give a value of their own kind, or one for each column with fill_null={name: value}."
        )


def _check_paths(keywords: Mapping[str, object], nodes: Mapping[str, plan.Node]) -> None:
    for option in _BY_PATH:
        for path, value in options.by_path(keywords.get(option)).items():
            if path not in nodes:
                raise unknown_column(option, path, nodes)
            if value is not None and not _applies(option, nodes[path]):
                raise ValueError(
                    f"{option}={{{path!r}: {value!r}}} does not apply to column {path!r}, which holds "
                    f"{', '.join(str(leaf.type) for leaf in plan.leaves_of(nodes[path]))}. "
                    "Leave it out, or change the column with cast_column."
                )


def unknown_column(option: str, path: str, valid: Iterable[str]) -> ValueError:
    return ValueError(f"{option}= names {path!r}, which is not a column or a field. Use one of {list(valid)}.")


def _nodes(format: str, keywords: Mapping[str, Any], features: Any) -> dict[str, plan.Node]:
    planner = plan.Planner(options.parse(keywords), BACKENDS[format](), features)
    columns = {name: planner.plan(name, get_nested_type(feature), feature) for name, feature in features.items()}
    return {**dict(paths.walk(columns, plan.fields_of)), **columns}


def _applies(option: str, node: plan.Node) -> bool:
    if option == "dtype":
        return any(leaf.kind in ("number", "decoded") for leaf in plan.leaves_of(node))
    return any(leaf.fill is not None for leaf in plan.leaves_of(node))


def _edit_paths(keywords: Mapping[str, Any], edit: Callable[[str, str], Iterable[str]]) -> Checked:
    """Replace each path that an option names with the paths `edit(option, path)`."""
    edited = Checked(keywords)
    for option in _BY_PATH:
        if isinstance(named := keywords.get(option), Mapping):
            # Shorter paths first, so that a field's own entry overwrites its struct's.
            edited[option] = {new: named[path] for path in sorted(named, key=len) for new in edit(option, path)}
    return edited


def pruned(format: str, keywords: Mapping[str, Any], features: Any) -> Checked:
    """Return the keywords without the columns and fields that are gone, or that an option no longer applies to."""
    nodes = _nodes(format, keywords, features)

    def remaining_paths(option: str, path: str) -> list[str]:
        if path not in nodes:  # gone, or a struct that `flatten` turned into columns
            return [name for name in features if name.startswith(f"{path}.")]
        return [path] if keywords[option][path] is None or _applies(option, nodes[path]) else []

    return _edit_paths(keywords, remaining_paths)


def renamed(keywords: Mapping[str, Any], names: Mapping[str, str], columns: Iterable[str]) -> Checked:
    def new_path(_option: str, path: str) -> list[str]:
        owners = [path] if path in columns else [name for name in names if f"{path}.".startswith(f"{name}.")]
        owner = max(owners, key=len, default=path)
        return [names.get(owner, owner) + path[len(owner) :]]

    return _edit_paths(keywords, new_path)


def restricted(keywords: Mapping[str, Any], columns: Iterable[str]) -> Checked:
    """Return the keywords for these columns alone."""
    return _edit_paths(keywords, lambda _, path: [path] if is_in_columns(path, columns) else [])


def is_in_columns(path: str, columns: Iterable[str]) -> bool:
    return any(f"{path}.".startswith(f"{name}.") for name in columns)


def checks_options(call: UpstreamCall) -> None:
    """Make `set_format` fail at once for a bad option, and not at the first access."""
    dataset = call["self"]
    format = get_format_type_from_alias(call["type"])
    columns = call["columns"]
    keywords = call.extra_keywords()
    carried = keywords.pop("format_kwargs", {})
    # Keywords from another dataset or from a saved one are not checked, so that a saved dataset always opens.
    is_carried = not keywords and (isinstance(carried, Checked) or not options.any_new(format, carried))
    keywords.update(carried)
    if handles(format, keywords) and not is_carried:
        check(format, keywords, dataset._info.features, [columns] if isinstance(columns, str) else columns)
    call.run()
    if format in BACKENDS and options.any_new(format, keywords):
        dataset._format_kwargs = pruned(format, keywords, dataset._info.features)


def options_follow_columns(call: UpstreamCall) -> Any:
    """Update the options that name columns, after a `Dataset` method renames, removes or flattens them."""
    result = call.run()
    keywords = result._format_kwargs
    if isinstance(keywords, Checked):
        result._format_kwargs = _updated_options(call, result, result._format_type, keywords)
    elif keywords and keywords.get(TRANSFORM_FORMAT) in BACKENDS:
        followed = _updated_options(call, result, keywords[TRANSFORM_FORMAT], keywords[TRANSFORM_OPTIONS])
        result._format_kwargs = {**keywords, TRANSFORM_OPTIONS: dict(followed)}
    return result


def _updated_options(call: UpstreamCall, result: Dataset, format: str, keywords: Mapping[str, Any]) -> Checked:
    names = call.get("column_mapping", {})
    if call.get("new_column_name") is not None:
        names = {call["original_column_name"]: call["new_column_name"]}
    return pruned(format, renamed(keywords, names, call["self"].column_names), result._info.features)
