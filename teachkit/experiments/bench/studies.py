"""The benchmarks as studies, at their default sizes."""

from teachkit.experiments.bench import report
from teachkit.experiments.bench.attention import bench_attention
from teachkit.experiments.bench.decode import in_full
from teachkit.experiments.bench.generate import bench_generate
from teachkit.experiments.bench.sab import bench_sab
from teachkit.experiments.study import Measurement

STUDIES = {
    "bench-sab": Measurement(
        title="SAB, forward and backward",
        measure=lambda job: bench_sab(job.device, results=job.home.parent),
        table=report.sab_timings,
    ),
    "bench-decode": Measurement(
        title="One layer's decode step",
        measure=lambda job: in_full(device=job.device, results=job.home.parent),
        table=report.decode_timings,
    ),
    "bench-attention": Measurement(
        title="One layer's attention in training",
        measure=lambda job: bench_attention(device=job.device, results=job.home.parent),
        table=report.speed_timings,
    ),
    "bench-generate": Measurement(
        title="A whole model's time for each token",
        measure=lambda job: bench_generate(device=job.device, results=job.home.parent),
        table=report.speed_timings,
    ),
}
