"""The benchmarks as studies, at their default sizes, and their records as Markdown tables."""

from teachkit.experiments.bench import rows
from teachkit.experiments.bench.attention import bench_attention
from teachkit.experiments.bench.decode import bench_decode
from teachkit.experiments.bench.generate import bench_generate
from teachkit.experiments.bench.rows import USUAL_BUDGET_TOKENS, DecodeRow, SabRow, SpeedRow, tokens
from teachkit.experiments.bench.sab import bench_sab
from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored
from teachkit.experiments.study import Measurement

SHOWN_CONTEXTS = (8 * 1024, 64 * 1024, 512 * 1024)


def sab_timings(record: Stored) -> str:
    header = ["delay", "batch", "units", "autograd (ms)", "kernels (ms)", "speed-up", "nn.LSTM (ms)"]
    cells = [
        [row.delay, row.batch, row.units, row.autograd, row.fused, times(row.autograd / row.fused), row.lstm]
        for row in rows.parse(record, SabRow).values
    ]
    return markdown(header, cells)


def decode_timings(record: Stored) -> str:
    header = ["shape", "batch", "context", "dense (ms)", "plain gather (ms)", "ours (ms)"]
    header += ["speed-up over dense", "speed-up over plain gather", "shares of scoring, Top-K and attention"]
    measured = rows.parse(record, DecodeRow).values
    usual = [row for row in measured if row.budget_tokens == USUAL_BUDGET_TOKENS and row.context in SHOWN_CONTEXTS]
    return markdown(header, [decode_cells(row) for row in usual])


def decode_cells(row: DecodeRow) -> list[object]:
    shares = ", ".join(f"{row.share(stage):.0%}" for stage in row.stages)
    speed_ups = [times(row.dense / row.step), times(row.plain / row.step)]
    return [row.shape, row.batch, tokens(row.context), row.dense, row.plain, row.step, *speed_ups, shares]


def speed_timings(record: Stored) -> str:
    """A record whose rows are SpeedRows."""
    measured = rows.parse(record, SpeedRow).values
    header = ["shape", "batch", "context", "budget (tokens)", "dense (ms)", "ours (ms)", "speed-up over dense"]
    cells = [
        [row.shape, row.batch, tokens(row.context), row.budget_tokens, row.dense, row.ours, times(row.speed_up)]
        for row in measured
    ]
    peers = [f"{row.shape}, {name}: {value}" for row in measured for name, value in (row.peers or {}).items()]
    return "\n\n".join([markdown(header, cells), *peers])


def times(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 2 else f"{ratio:.1f}×"


STUDIES = {
    "bench-sab": Measurement(
        title="SAB, forward and backward",
        measure=lambda job: bench_sab(job.device, results=job.home.parent),
        table=sab_timings,
    ),
    "bench-decode": Measurement(
        title="One layer's decode step",
        measure=lambda job: bench_decode(device=job.device, results=job.home.parent),
        table=decode_timings,
    ),
    "bench-attention": Measurement(
        title="One layer's attention in training",
        measure=lambda job: bench_attention(device=job.device, results=job.home.parent),
        table=speed_timings,
    ),
    "bench-generate": Measurement(
        title="A whole model's time for each token",
        measure=lambda job: bench_generate(device=job.device, results=job.home.parent),
        table=speed_timings,
    ),
}
