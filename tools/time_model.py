"""Two more benchmarks of a whole model, stock against sparsified: its prefill, and its compiled decode step.

Run it from the repository's root, as `python -m tools.time_model prefill|compiled [--context N] [--device cuda]`.
"""

from argparse import ArgumentParser
from pathlib import Path

from teachkit.experiments import records
from teachkit.experiments.bench import report
from teachkit.experiments.bench.generate import bench_compiled
from teachkit.experiments.bench.prefill import bench_prefill

BENCHMARKS = {"prefill": bench_prefill, "compiled": bench_compiled}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("--context", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--results", type=Path, default=Path("results"))
    given = parser.parse_args()
    results = given.results.expanduser()
    record = BENCHMARKS[given.benchmark](given.context, given.device, results)
    print(f"{report.speed_timings(record)}\n\nSaved in {records.file(record, results)}")


if __name__ == "__main__":
    main()
