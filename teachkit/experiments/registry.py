"""Every study by name: what `teachkit reproduce` can run, and how each record is printed."""

from pathlib import Path

from teachkit import checks
from teachkit.experiments import records
from teachkit.experiments.bench.studies import STUDIES as BENCHMARKS
from teachkit.experiments.sab.reproduce import STUDIES as SAB_STUDIES
from teachkit.experiments.sas.studies import STUDIES as SAS_STUDIES
from teachkit.experiments.study import Job, Measurement

STUDIES: dict[str, Measurement] = {**SAB_STUDIES, **SAS_STUDIES, **BENCHMARKS}
# Deleted studies, whose records users may hold
PRINTED_AS = {"floor": "copying", "steps-to-copy": "copying", "sas-straight-through": "sas-ablations"}


def reproduce(
    name: str, results: str | Path = "results", data: str | Path | None = None, device: str = "cpu", jobs: int = 1
) -> Path:
    """Runs a study, and returns its record's path. The runs are kept beside it, so a stopped study goes on."""
    checks.one_of(STUDIES, name=name)
    checks.at_least(1, jobs=jobs)
    checks.device(device)
    results = Path(results).expanduser()
    home = records.folder(results, records.hardware(device))
    record = STUDIES[name].measure(Job(name, home, data, device, jobs))
    return records.file(record, results)


def table(record: records.Stored) -> str:
    name = PRINTED_AS.get(record["name"]) or record["name"]
    checks.one_of(STUDIES, record=name)
    return STUDIES[name].table(record)
