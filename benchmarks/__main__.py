"""Run the benchmarks. A full run rewrites the figures and the chart in docs/performance.md."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from . import cases, cold, compare, report, scale, streams


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", help="run just the cases that match, and only print them")
    only = parser.parse_args().only
    names = [name for name in cases.CASES if re.search(only or "", name)]
    has_cold = sys.platform == "linux" and bool(re.search(only or "", "cold files"))
    has_resumes = bool(re.search(only or "", "a shuffled stream resumes"))
    has_trainer = bool(re.search(only or "", "Trainer resumes"))
    if not (names or has_cold or has_resumes or has_trainer):
        parser.error(f"no case matches {only!r}")
    with tempfile.TemporaryDirectory(prefix="datasets-dtypes-bench-") as temporary:
        folder = Path(temporary)
        results = compare.measure(folder, names)
        if sys.platform == "linux":  # memory is read from /proc
            compare.add_peaks(folder, results)
        scaling = scale.measure(folder) if sys.platform == "linux" and not only else None
        from_disk = cold.measure(folder) if has_cold else None
    text = report.markdown(results, scaling, from_disk, streams.resuming() if has_resumes else None)
    if has_trainer:
        from . import trainer  # late, since it imports transformers

        text += f"\n{trainer.paragraph()}"
    print(text)
    if scaling:
        report.publish(text, results)
    return 0


sys.exit(main())
