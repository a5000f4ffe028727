"""Write seams into `datasets`' source as plain calls, and copy the modules that they call into `datasets/dtypes`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from datasets_dtypes.adapters.seam_kinds import Decorate, Guard, Method, Prepare, Property, Seam, Setting

from . import edits, release


PACKAGE = "dtypes"
_IMPORTED_EARLY = ("table", "fingerprint", "formatting.formatting", "utils.json")  # before our modules can be


def functions_of(seam: Seam) -> list[Callable[..., Any]]:
    return [function for function in (getattr(seam, "when", None), getattr(seam, "call", None)) if function]


def _name(function: Callable[..., Any]) -> str:
    return f"{PACKAGE}.{function.__module__.rpartition('.')[2]}.{function.__name__}"


def write_seam(source: Path, seam: Seam) -> Path:
    """Edit the seam's file, and return it."""
    module = seam.module.partition("|")[0]
    file = source.joinpath(*module.split(".")).with_suffix(".py")
    if isinstance(seam, Setting) and module == "config":  # which must import nothing of ours
        file, module = source / "__init__.py", ""
        edits.add_import(file, "from . import config")
        edits.append(file, f"\n\nconfig.{seam.names} = {_name(seam.call)}(config)\n")
    elif (
        isinstance(seam, Setting) and "." in seam.names
    ):  # of a class, which is made before our modules can be imported
        file = source / "__init__.py"
        module = ""
        class_name, name = seam.names.split(".")
        edits.add_import(file, f"from .{seam.module} import {class_name} as _{class_name}")
        edits.append(file, f"\n\n_{class_name}.{name} = {_name(seam.call)}(_{class_name})\n")
    elif isinstance(seam, Setting):
        edits.add_import(file, "import sys")
        edits.append(file, f"\n\n{seam.names} = {_name(seam.call)}(sys.modules[__name__])  # noqa: F811\n")
    elif isinstance(seam, (Property, Method)):
        class_name, name = seam.names.split(".")
        value = f"property({_name(seam.call)})" if isinstance(seam, Property) else _name(seam.call)
        edits.insert(file, edits.find(file, class_name).end_lineno, f"\n    {name} = {value}")
    else:
        _edit_function(file, edits.find(file, seam.names), seam, module in _IMPORTED_EARLY)
    edits.add_import(file, f"from {'.' * (module.count('.') + 1)} import {PACKAGE}")
    return file


def _edit_function(file: Path, function: ast.FunctionDef, seam: Seam, is_early: bool) -> None:
    indent = " " * function.col_offset
    if isinstance(seam, Decorate):
        others = [each for each in function.decorator_list if ast.unparse(each) not in ("staticmethod", "classmethod")]
        name = _name(seam.call)
        name = "{}.deferred({!r}, {!r})".format(*name.split(".")) if is_early else name
        edits.insert(file, (others[0] if others else function).lineno - 1, f"{indent}@{name}")
        return
    parameters = [each.arg for each in function.args.args]
    if isinstance(seam, Prepare):
        wanted = list(inspect.signature(seam.call).parameters)
        if lost := [name for name in wanted if name not in parameters]:
            raise edits.MovedSeam(f"{seam.names} in {file.name} has lost its parameters {lost}")
        code = f"{', '.join(seam.assigns)} = {_name(seam.call)}({', '.join(wanted)})"
    else:
        assert isinstance(seam, Guard)
        code = _guard(function, seam, parameters)
    edits.insert(file, edits.start_of_body(file, function), textwrap.indent(code, indent + "    "))


def _guard(function: ast.FunctionDef, seam: Guard, parameters: list[str]) -> str:
    arity = len(inspect.signature(seam.when).parameters)
    condition = f"{_name(seam.when)}({', '.join(parameters[:arity])})"
    if function.args.kwarg:
        condition = f"not {function.args.kwarg.arg} and {condition}"
    test = f"if {condition}:\n"
    if seam.call is None:
        return f"{test}    return None"
    call = f"{_name(seam.call)}({', '.join(parameters)})"
    is_generator = any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(function))
    return f"{test}    yield from {call}\n    return" if is_generator else f"{test}    return {call}"


def add_modules(source: Path, seams: list[Seam]) -> None:
    """Copy the modules that these seams call, with those that they import."""
    namespace = source / PACKAGE / "__init__.py"
    if not namespace.exists():
        edits.write(namespace, edits.read(release.PAYLOAD / "namespace.py"))
    folders = ast.literal_eval(
        next(each for each in ast.parse(edits.read(namespace)).body if isinstance(each, ast.Assign)).value
    )
    for function in (function for seam in seams for function in functions_of(seam)):
        _, *folder, name = function.__module__.split(".")
        folders[name] = ".".join(folder)
        _copy(Path(*folder, f"{name}.py"), source / PACKAGE)
    table = "".join(f"    {name!r}: {folders[name]!r},\n" for name in sorted(folders))
    edits.write(namespace, re.sub(r"_FOLDERS = \{[^}]*\}", f"_FOLDERS = {{\n{table}}}", edits.read(namespace)))


def hide_from_star_import(source: Path) -> None:
    """`from datasets import *` must not rebind a user's `dtypes`, nor bring in the modules that ours import."""
    public = f'[name for name in dir() if not name.startswith("_") and name not in ("{PACKAGE}", "io")]'
    edits.append(source / "__init__.py", f"\n__all__ = {public}\n")


def _copy(module: Path, target: Path) -> None:
    if (target / module).exists():
        return
    text = edits.read(release.PACKAGE / module)
    moved = re.sub(r"\n\n# Unpickling .*\nimport datasets .*|  # type: ignore\S*", "", text)
    edits.write(target / module, moved)
    for other in [*(folder / "__init__.py" for folder in module.parents), *_imported(module, text)]:
        _copy(other, target)


def _imported(module: Path, text: str) -> Iterator[Path]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = module.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for path in (base, *(base / alias.name for alias in node.names)):
                if path.name and (release.PACKAGE / path).with_suffix(".py").exists():
                    yield path.with_suffix(".py")
