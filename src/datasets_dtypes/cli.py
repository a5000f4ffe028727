"""The `datasets-dtypes` command."""

import argparse
import io
import json
import sys
from collections.abc import Sequence

from . import status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="datasets-dtypes", description="Declared dtypes for Hugging Face datasets.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("status", help="say whether the change is active; exits with 1 if not")
    audit = commands.add_parser(
        "audit",
        help="show what legacy dtypes do to a dataset",
        epilog="Exits with 0 if legacy reading changes no value, 1 if it does, and 2 if the source cannot be read.",
    )
    audit.add_argument("source", nargs="+", help="a folder, a Hub name, or Parquet, Arrow, CSV or JSON files")
    audit.add_argument("--format", choices=["numpy", "torch", "jax", "tensorflow"], default="numpy")
    audit.add_argument("--split", help="the one split to read (default: all)")
    audit.add_argument("--config", help="the configuration of a Hub dataset")
    audit.add_argument("--limit", type=int, metavar="ROWS", help="the most rows to read of each split")
    audit.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def _audit(arguments: argparse.Namespace) -> int:
    try:
        import datasets

        from .auditing import scan, sources

        datasets.logging.set_verbosity_error()
        if not sys.stderr.isatty():
            datasets.disable_progress_bars()
        splits = sources.from_names(arguments.source, arguments.split, arguments.config, arguments.limit)
        report = scan.scan_splits(splits, arguments.format, arguments.limit)
    except Exception as error:  # status 1 means damaged values, so no failure may end in a traceback
        cause = " ".join(str(error).split()) or "no reason given"
        if type(error).__name__ != "SourceError":
            cause = f"cannot read {' '.join(arguments.source)}: {type(error).__name__}: {cause}"
        print("datasets-dtypes:", "".join(char for char in cause if char.isprintable()), file=sys.stderr)
        return 2
    print(json.dumps(report.to_dict(), indent=2) if arguments.json else report)
    return int(report.changed > 0)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot encode every column name
    if arguments.command == "audit":
        return _audit(arguments)
    state = status()
    print(state)
    return int(not state.active)
