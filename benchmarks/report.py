"""The results as Markdown tables and a chart."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

from . import cases, scale
from .compare import OURS, STOCK, Result


DOCS = Path(__file__).resolve().parent.parent / "docs"
START, END = "<!-- figures -->", "<!-- end of figures -->"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"


def _table(title: str, headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) if rows else ""


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    packages = ("datasets", "pyarrow", "numpy", "torch", "jax", "polars", "ray", "awkward")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    processor = found[1] if found else platform.machine()
    system = f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"
    return f"Measured on {processor}, {system}, {versions}.\n"


def _target(result: Result) -> str:
    case = result.case
    target = f"ahead of {' and '.join(case.ahead_of)}" if case.ahead_of else f"at most {case.at_most:g}x"
    return f"{target}: {'met' if result.is_met else '**missed**'}"


def _against_stock(title: str, results: dict[str, Result], names) -> str:
    rows = [[name, times(results[name].ratio(STOCK, OURS))] for name in names if name in results]
    half = (len(rows) + 1) // 2
    paired = [left + right for left, right in zip(rows[:half], rows[half:] + [["", ""]])]
    return _table(title, ["Work", "Speed-up"] * 2, paired)


def _scaling(growth, long_column, hook_seconds, audit_memory) -> str:
    def row(name, measure):
        ratios = (growth[name, factor][measure] / growth[name, 1][measure] for factor in scale.FACTORS[1:])
        return [f"{name}, {measure}", f"{growth[name, 1][measure] * 1e3:.2f} ms", *map(times, ratios)]

    rows = []
    for name in scale.NAMES:
        rows += [row(name, measure) for measure in growth[name, 1] if measure != "epoch bytes"]
        sizes = (f"{growth[name, factor]['epoch bytes'] / 2**20:+.1f} MiB" for factor in scale.FACTORS)
        rows.append([f"{name}, private memory over an epoch", *sizes])
    table = _table("Cost at more rows", ["Work", "Base", "10x the rows", "100x the rows"], rows)
    values, peak = long_column["values"], times(long_column["peak"])
    return (
        f"{table}\n- A list column of {values:,} values reads correctly, with a peak of {peak} the result.\n"
        f"- An audit of ten times the rows holds {times(audit_memory)} the private memory.\n"
        f"- The import hook adds {hook_seconds * 1e3:.2f} ms to the start of Python.\n"
    )


def markdown(results: dict[str, Result], scaling) -> str:
    targets = [
        [name, next(iter(each.case.others)), times(each.ratio(STOCK)), times(each.ratio(OURS))]
        + [times(each.ratio(STOCK, OURS)), _target(each)]
        for name, each in results.items()
        if each.case.others
    ]
    contenders = [OURS, STOCK, "Polars", "Ray Data", "Awkward"]
    whole = {name: each for name, each in results.items() if each.case.whole_column}
    peers = [[name, *(times(each.ratio(who, "NumPy copy")) for who in contenders)] for name, each in whole.items()]
    peaks = [[name, *(times(each.peak[who]) for who in contenders)] for name, each in whole.items() if each.peak]
    sections = [
        _machine(),
        _table("Time, in times the reference", ["Work", "Reference", "Stock", "Ours", "Speed-up", "Target"], targets),
        _table("Peers: time, in times a NumPy copy", ["Work", *map(str.title, contenders)], peers),
        _table("Peak memory, in times the size of the result", ["Work", *map(str.title, contenders)], peaks),
        _scaling(*scaling) if scaling else "",
        _against_stock("Other work, against stock", results, cases.AGAINST_STOCK),
        _against_stock("The other formats, against stock", results, cases.UNTOUCHED_FORMATS),
    ]
    return "\n".join(filter(None, sections))


def publish(text: str, results: dict[str, Result]) -> None:
    page = DOCS / "performance.md"
    before, rest = page.read_text(encoding="utf-8").split(START)
    page.write_text(f"{before}{START}\n{text}{END}{rest.split(END)[1]}", encoding="utf-8")
    _chart({name: results[name] for name in reversed(cases.TARGETS)})


def _chart(results: dict[str, Result]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    labels = [f"{name}\n(against {next(iter(each.case.others))})" for name, each in results.items()]
    stock, ours = ([each.ratio(who) for each in results.values()] for who in (STOCK, OURS))
    axes.hlines(labels, ours, stock, color="#cccccc", zorder=1)
    for ratios, name, color, side in ((stock, "stock", "#c4622d", 1), (ours, "datasets-dtypes", "#1f6fb2", -1)):
        axes.scatter(ratios, labels, color=color, label=name, zorder=2)
        for ratio, label in zip(ratios, labels):
            place = {"xytext": (7 * side, -3), "textcoords": "offset points", "ha": "left" if side > 0 else "right"}
            axes.annotate(times(ratio), (ratio, label), fontsize=8, color=color, **place)
    axes.axvline(1, color="#dddddd", linewidth=1, zorder=0)
    axes.set(xscale="log", xlim=(min(ours) / 3, max(stock) * 4), xlabel="time / reference (lower is better)")
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(DOCS / "performance.png", dpi=110)
