"""The benchmarks as studies, at their default sizes."""

from teachkit.experiments.bench import report
from teachkit.experiments.bench.attention import bench_attention
from teachkit.experiments.bench.decode import in_full
from teachkit.experiments.bench.generate import bench_generate
from teachkit.experiments.bench.sab import bench_sab
from teachkit.experiments.study import Measurement

STUDIES = {
    "bench-sab": Measurement("SAB, forward and backward", lambda job: bench_sab(job.device), report.sab_timings),
    "bench-decode": Measurement(
        "One layer's decode step", lambda job: in_full(device=job.device), report.decode_timings
    ),
    "bench-attention": Measurement(
        "One layer's attention in training", lambda job: bench_attention(device=job.device), report.attention_timings
    ),
    "bench-generate": Measurement(
        "A whole model's time for each token", lambda job: bench_generate(device=job.device), report.attention_timings
    ),
}
