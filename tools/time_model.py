"""Two more benchmarks of a whole model, stock against sparsified: its prefill, and its compiled decode step.

Run it from the repository's root, as `python -m tools.time_model prefill|compiled [--context N] [--device cuda]`.
"""

from argparse import ArgumentParser
from pathlib import Path

from teachkit.experiments import records
from teachkit.experiments.bench import report
from teachkit.experiments.bench.generate import bench_generate, bench_prefill


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["prefill", "compiled"])
    parser.add_argument("--context", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--results", type=Path, default=Path("results"))
    given = parser.parse_args()
    results = given.results.expanduser()
    if given.benchmark == "prefill":
        record = bench_prefill(given.context, given.device, results)
    else:
        record = bench_generate([given.context or 8192], given.device, results, compiled=True)
    print(f"{report.speed_timings(record)}\n\nSaved in {records.file(record, results)}")


if __name__ == "__main__":
    main()
