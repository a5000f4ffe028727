"""Write the seams into `datasets`' source as plain calls. Each place is found by its name in the syntax tree."""

import ast
import inspect
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datasets_dtypes.seams.kinds import Decorate, Guard, Prepare, Property, Seam, Setting


PACKAGE = "dtypes"  # the core's name within `datasets`


class MovedSeam(Exception):
    """A place that is not where the table says."""


def core_module(function: Callable[..., Any]) -> str:
    return function.__module__.rpartition(".")[2]


def functions_of(seam: Seam) -> list[Callable[..., Any]]:
    return [function for function in (getattr(seam, "when", None), getattr(seam, "call", None)) if function]


def _name(function: Callable[..., Any]) -> str:
    return f"{PACKAGE}_{core_module(function)}.{function.__name__}"


def write_seam(source_root: Path, seam: Seam) -> Path:
    """Edit the seam's file, and return it."""
    file = source_root.joinpath(*seam.module.split(".")).with_suffix(".py")
    if not file.exists():
        raise MovedSeam(f"{file.name} is missing, with its seam {seam.names}")
    tree = ast.parse(file.read_text(encoding="utf-8"))
    if isinstance(seam, Setting):
        comment = (
            '# False: the dtypes that the features declare. True: int64 and float32. "warn": True, with warnings.'
        )
        insert(file, _end(tree.body[-1]), f"\n{comment}\n{seam.names} = {_name(seam.call)}()")
    elif isinstance(seam, Property):
        class_name, name = seam.names.split(".")
        insert(file, _end(find(file, tree, class_name)), f"\n    {name} = property({_name(seam.call)})")
    else:
        _edit_function(file, find(file, tree, seam.names), seam)
    dots = "." * (seam.module.count(".") + 1)
    for module in map(core_module, functions_of(seam)):
        add_import(file, f"from {dots}{PACKAGE} import {module} as {PACKAGE}_{module}")
    return file


def find(file: Path, tree: ast.Module, names: str) -> Any:
    for dotted in names.split("|"):
        node: Any = tree
        for name in dotted.split("."):
            # The last of a name is the one that counts, as after `@overload`.
            node = {getattr(child, "name", None): child for child in getattr(node, "body", ())}.get(name)
        if node is not None:
            return node
    raise MovedSeam(f"{file.name} has no {names}")


def _edit_function(file: Path, function: ast.FunctionDef, seam: Seam) -> None:
    indent = " " * function.col_offset
    if isinstance(seam, Decorate):
        ordinary = [
            each for each in function.decorator_list if ast.unparse(each) not in ("staticmethod", "classmethod")
        ]
        insert(file, (ordinary[0] if ordinary else function).lineno - 1, f"{indent}@{_name(seam.call)}")
        return
    parameters = [each.arg for each in function.args.args]
    if isinstance(seam, Prepare):
        wanted = list(inspect.signature(seam.call).parameters)
        if lost := [name for name in wanted if name not in parameters]:
            raise MovedSeam(f"{seam.names} in {file.name} has lost its parameters {lost}")
        code = f"{', '.join(seam.assigns)} = {_name(seam.call)}({', '.join(wanted)})"
    else:
        assert isinstance(seam, Guard)
        code = _guard(function, seam, parameters)
    first = function.body[0]
    line = _end(first) if ast.get_docstring(function) is not None else _line_after_signature(file, first)
    insert(file, line, textwrap.indent(code, indent + "    "))


def _guard(function: ast.FunctionDef, seam: Guard, parameters: list[str]) -> str:
    arguments = parameters + ([f"**{function.args.kwarg.arg}"] if function.args.kwarg else [])
    arity = len(inspect.signature(seam.when).parameters)
    test = f"if {_name(seam.when)}({', '.join(arguments if arity > 1 else arguments[:arity])}):\n"
    if seam.call is None:
        return f"{test}    return None"
    call = f"{_name(seam.call)}({', '.join(arguments)})"
    is_generator = any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(function))
    return f"{test}    yield from {call}\n    return" if is_generator else f"{test}    return {call}"


def _end(node: ast.AST) -> int:
    return int(getattr(node, "end_lineno"))


def _line_after_signature(file: Path, first_statement: ast.stmt) -> int:
    """Before the first statement and the comments that belong to it."""
    lines, line = file.read_text(encoding="utf-8").split("\n"), first_statement.lineno - 1
    while lines[line - 1].lstrip().startswith("#"):
        line -= 1
    return line


def insert(file: Path, after_line: int, code: str) -> None:
    lines, new = file.read_text(encoding="utf-8").split("\n"), code.split("\n")
    file.write_text("\n".join([*lines[:after_line], *new, *lines[after_line:]]), encoding="utf-8", newline="\n")
    if max(map(len, new)) > 119:  # only these lines, so that the patch touches nothing else
        ruff("format", f"--range={after_line + 1}-{after_line + len(new) + 1}", file)


def add_import(file: Path, statement: str) -> None:
    """At the end of the first block of imports. Ruff sorts it in later."""
    text = file.read_text(encoding="utf-8")
    if statement not in text.split("\n"):
        imports: list[ast.stmt] = []
        for node in ast.parse(text).body:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                imports.append(node)
            elif imports:
                break
        insert(file, _end(imports[-1]), statement)


def run_under_legacy_flag(file: Path, test: str) -> None:
    function = find(file, ast.parse(file.read_text(encoding="utf-8")), test)
    insert(file, function.lineno - 1, " " * function.col_offset + '@patch("datasets.config.LEGACY_DTYPES", True)')
    add_import(file, "from unittest.mock import patch")


def ruff(*arguments: object) -> None:
    """Ruff finds upstream's own settings, since they lie nearest to its files."""
    command = [sys.executable, "-m", "ruff", *map(str, arguments), "--quiet", "--no-cache"]
    subprocess.run(command, check=True)
