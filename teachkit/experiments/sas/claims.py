"""The SAS paper's claims beside our records."""

from collections.abc import Iterator
from statistics import mean, median

from teachkit.experiments import paired, records
from teachkit.experiments.claims import Claim
from teachkit.experiments.sas.report import capped, trial
from teachkit.experiments.sas.studies import DENSE, DISTILLED, QUEST, SAS, UNCAPPED


def sas_claims() -> Iterator[Claim]:
    record, ablations = records.load("smollm2-135m"), records.load("sas-ablations")
    losses = {label: result["losses"] for each in (ablations, record) for label, result in trial(each, "loss").items()}

    def beats(slide: int, claim: str, reported: str, better: str, worse: str) -> Claim:
        gain = paired.difference(losses[worse], losses[better])
        return Claim(slide, claim, reported, f"by {gain:.3f} nats", bool(gain.interval and gain.interval[0] > 0))

    full = "softmax gate, full scope"
    yield beats(10, "The inner gate beats the outer", "54.4 against 41.6", full, "outer gate")
    yield beats(10, "Softmax gates beat sigmoid", "54.4 against 17.0", full, "sigmoid gate")
    yield beats(10, "Softmax gates beat raw logits", "54.4 against 18.8", full, "raw logits")
    yield beats(10, "Soft gates beat straight-through", "54.4 against 46.0", full, "straight-through")
    yield beats(9, "Full scope learns faster than sparse, early on", "stated", full, "sparse scope (SAS)")
    headline = "50.41 against 39.84"
    yield beats(13, "SAS beats distillation, with the paper's recipe", headline, "SAS, the paper's recipe", DISTILLED)
    yield beats(13, "The same, with our recipe and the paper's gate", headline, UNCAPPED, DISTILLED)
    yield beats(13, "The same, with our recipe and our capped gate", headline, SAS, DISTILLED)
    yield beats(12, "SAS beats Quest, with our recipe", "not in the slides", SAS, QUEST)
    yield Claim(14, "Gains on AIME, LongBench and BFCL", "up to 15.5, 0.9 and 3.5 points")
    yield Claim(15, "The introduction gives +3.2 on LongBench", "its Table 3 gives +0.4")
    yield Claim(17, "Joint pretraining is feasible", "43.28 against 43.88", "the code is tested; no study")
    ours, theirs = (trial(record, "coverage at top_k 7")[label] for label in (SAS, DISTILLED))
    mass = [mean(each["mass"]) for each in (ours, theirs)]
    yield Claim(
        18,
        "SAS (our recipe) covers less attention mass",
        "a plot",
        "{:.1%} against {:.1%}".format(*mass),
        mass[0] < mass[1],
    )
    recall = [each["recall"] for each in (ours, theirs)]
    yield Claim(
        19,
        "SAS (our recipe) has more union recall",
        "a plot",
        "{:.1%} against {:.1%}".format(*recall),
        recall[0] > recall[1],
    )
    caps = [capped(trial(record, "generation")[label]) for label in (SAS, DISTILLED)]
    yield Claim(
        20,
        "SAS hits the length cap less often",
        "6.67% against 21.67%",
        "{:.0%} against {:.0%}".format(*caps),
        caps[0] + 0.2 < caps[1],
    )
    rows = [row for row in records.load("bench-generate")["values"] if (row["batch"], row["budget"]) == (1, 2048)]
    gains = [row["dense"] / row["ours"] for row in rows[-2:]]
    yield Claim(
        21,
        "The speed-up grows with the context",
        "2.4× to 5.6×",
        "{:.1f}× to {:.1f}× on a CPU".format(*gains),
        1 < gains[0] < gains[1],
    )
    row = max(
        (row for row in records.load("bench-decode")["values"] if row["budget"] == 2048), key=lambda row: row["context"]
    )
    share = row["top_k"] / (row["score"] + row["top_k"] + row["attend"])
    yield Claim(22, "Top-K takes over at 512K", "90%", f"{share:.0%} on a CPU", share > 0.5)
    found = [mean(trial(record, "needles")[label]["found"]["1024"].values()) for label in (SAS, DENSE)]
    yield Claim(
        23,
        "Long-range retrieval is lost",
        "29.95 against 82.23",
        "{:.0%} against {:.0%}".format(*found),
        found[0] + 0.2 < found[1],
    )
    norms = {run["label"]: median(norm for _, norm in run["curve"]) for run in ablations["values"] if "curve" in run}
    ratio = norms["straight-through"] / norms[full]
    yield Claim(27, "Straight-through has far larger gradients", "a plot", f"{ratio:,.0f} times", ratio > 3)
