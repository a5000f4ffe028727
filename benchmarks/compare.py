"""Time stock, this project, its peers and the limit on the same data, and check that their results are equal."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from tools import pull_request

from . import cases, data
from .case import Case
from .worker import Worker


ROUNDS, BUDGET = 5, 0.15
MIN_PEAK = 8 << 20
STOCK, OURS, TAG = "stock", "ours", "the pull request"


@dataclass
class Result:
    case: Case
    seconds: dict[str, float]
    peak: dict[str, float] = field(default_factory=dict)  # in times the size of the right result, or else of stock's

    def ratio(self, contender: str, to: str | None = None) -> float:
        return self.seconds[contender] / self.seconds[to or next(iter(self.case.others))]


def _worker(folder: Path, contender: str) -> Worker:
    source = folder / "tag" / "src" if contender == TAG else None
    return Worker(folder, stock=contender in (STOCK, TAG), source=source)


def measure(folder: Path, names: list[str]) -> dict[str, Result]:
    results = {}
    pull_request.check_out(pull_request.TAG, folder / "tag")
    at_tag = _worker(folder, TAG)
    with Worker(folder, stock=True) as stock, Worker(folder, stock=False) as ours, at_tag:
        for name in names:
            case = cases.CASES[name]
            workers = {OURS: ours, STOCK: stock, **dict.fromkeys(case.others, ours)}
            if case.whole_column or case.is_for_tag:
                workers[TAG] = at_tag
            hashes = {contender: worker.ask("prepare", name, contender) for contender, worker in workers.items()}
            for contender, (exact, rounded) in hashes.items():
                if exact != hashes[OURS][0] and not (contender == STOCK and rounded == hashes[OURS][1]):
                    raise SystemExit(f"{name}: {contender} gives a different result")
            # The contenders take turns, so that a busy moment on the machine does not fall on one alone.
            seconds = dict.fromkeys(workers, float("inf"))
            for round in range(ROUNDS):
                for contender, worker in workers.items():
                    if round < 2 or seconds[contender] < 1:
                        seconds[contender] = min(seconds[contender], worker.ask("time", contender, BUDGET))
            results[name] = Result(case, seconds)
            print(name, {key: f"{value * 1e3:.3f} ms" for key, value in seconds.items()}, file=sys.stderr)
    return results


def add_peaks(folder: Path, results: dict[str, Result]) -> None:
    """Each in a new process, since an allocator hides the memory that it has kept from an earlier call."""
    for name, result in results.items():
        contenders = [STOCK, TAG] if result.case.is_for_tag else [each for each in result.seconds if each != TAG]
        for contender in contenders if result.case.has_peak else ():
            with _worker(folder, contender) as worker:
                result.peak[contender] = worker.ask("peak", name, contender)
        if result.peak:
            is_column = result.case.whole_column
            size = data.arrays(result.case.work.args[0])["x"].nbytes if is_column else result.peak[STOCK]
            if result.case.is_for_tag:  # a read may need no new page at all
                result.peak = {contender: peak + MIN_PEAK for contender, peak in result.peak.items()}
                size += MIN_PEAK
            result.peak = {contender: peak / size for contender, peak in result.peak.items()}
