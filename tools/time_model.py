"""A whole model, stock against sparsified, in either precision: its prefill, its decode step, and that step compiled.

Run it from the repository's root, as `python -m tools.time_model prefill|generate|compiled [--context N]`.
"""

from argparse import ArgumentParser
from pathlib import Path

from teachkit.experiments import records
from teachkit.experiments.bench import studies
from teachkit.experiments.bench.generate import bench_generate, bench_prefill


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["prefill", "generate", "compiled"])
    parser.add_argument("--context", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=["float32", "bfloat16"])
    parser.add_argument("--results", type=Path, default=Path("results"))
    given = parser.parse_args()
    results = given.results.expanduser()
    if given.benchmark == "prefill":
        record = bench_prefill(given.context, given.device, results, given.precision)
    else:
        compiled = given.benchmark == "compiled"
        record = bench_generate([given.context or 8192], given.device, results, None, compiled, given.precision)
    print(f"{studies.speed_timings(record)}\n\nSaved in {records.file(record, results)}")


if __name__ == "__main__":
    main()
