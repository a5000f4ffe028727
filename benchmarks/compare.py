"""Time stock, this project, its peers and the limit on the same data, and check that their results are equal."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from . import cases, data
from .worker import Worker


ROUNDS, BUDGET = 5, 0.15
STOCK, OURS = "stock", "ours"


@dataclass
class Result:
    case: cases.Case
    seconds: dict[str, float]
    peak: dict[str, float] = field(default_factory=dict)  # in times the size of the right result

    def ratio(self, contender: str, to: str | None = None) -> float:
        return self.seconds[contender] / self.seconds[to or next(iter(self.case.others))]

    @property
    def is_met(self) -> bool:
        within = self.case.at_most is None or self.ratio(OURS) <= self.case.at_most
        return within and all(self.ratio(OURS, peer) < 1 for peer in self.case.ahead_of)


def measure(folder: Path, names: list[str]) -> dict[str, Result]:
    results = {}
    with Worker(folder, stock=True) as stock, Worker(folder, stock=False) as ours:
        for name in names:
            case = cases.CASES[name]
            workers = {OURS: ours, STOCK: stock, **dict.fromkeys(case.others, ours)}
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
        if result.case.whole_column:
            size = data.arrays(result.case.work.args[0])["x"].nbytes
            for contender in result.seconds:
                with Worker(folder, stock=contender == STOCK) as worker:
                    result.peak[contender] = worker.ask("peak", name, contender) / size
