"""The benchmarks' records as Markdown tables."""

from teachkit.experiments.markdown import markdown
from teachkit.experiments.records import Stored


def sab_timings(record: Stored) -> str:
    header = ["delay", "batch", "units", "autograd (ms)", "fused (ms)", "speed-up", "nn.LSTM (ms)"]
    rows = [
        [r["delay"], r["batch"], r["units"], r["autograd"], r["fused"], f"{r['autograd'] / r['fused']:.1f}×", r["lstm"]]
        for r in record["values"]
    ]
    return markdown(header, rows)


def decode_timings(record: Stored, budget: int = 2048) -> str:
    header = ["shape", "context", "dense (ms)", "plain gather (ms)", "ours (ms)", "over dense", "over plain"]
    rows = [
        [r["shape"], tokens(r), r["dense"], r["plain"], r["step"], *gains(r, "step", "dense", "plain"), shares(r)]
        for r in record["values"]
        if r["budget"] == budget and r["batch"] == 1 and r["context"] // 1024 in (8, 64, 512)
    ]
    return markdown([*header, "score, Top-K, attend"], rows)


def attention_timings(record: Stored) -> str:
    peers = [peer for peer in ("dense", "flex") if peer in record["values"][0]]
    timed = [*peers, "ours"]
    header = ["shape", "batch", "context", "budget", *(f"{name} (ms)" for name in timed)]
    header += [f"over {peer}" for peer in peers]
    rows = [
        [r["shape"], r["batch"], tokens(r), r["budget"], *(r[name] for name in timed), *gains(r, "ours", *peers)]
        for r in record["values"]
    ]
    return markdown(header, rows)


def tokens(row: Stored) -> str:
    return f"{row['context'] // 1024}K" if row["context"] % 1024 == 0 else str(row["context"])


def gains(row: Stored, ours: str, *peers: str) -> list[str]:
    return [f"{row[peer] / row[ours]:.{1 + (row[peer] < 2 * row[ours])}f}×" for peer in peers]


def shares(row: Stored) -> str:
    stages = [row[stage] for stage in ("score", "top_k", "attend")]
    return ", ".join(f"{stage / sum(stages):.0%}" for stage in stages)
