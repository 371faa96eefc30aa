"""The slides' claims beside our records. Each verdict comes from a rule on those records, written next to it.

Where a measure has only a dozen trials, a difference has to pass 20 points.
"""

from collections.abc import Iterator
from statistics import mean, median
from typing import NamedTuple

from teachkit.experiments import paired, records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.report_sas import capped, trial
from teachkit.experiments.studies_sas import DENSE, DISTILLED, QUEST, SAS, UNCAPPED

REPRODUCED, REDUCED, DIFFERS, UNTRIED = "reproduced", "reproduced at reduced scale", "differs", "not attempted"


class Claim(NamedTuple):
    slide: int
    claim: str
    reported: str
    measured: str = ""
    holds: bool | None = None
    same_task: bool = False

    @property
    def verdict(self) -> str:
        if self.holds is None:
            return UNTRIED
        return (REPRODUCED if self.same_task else REDUCED) if self.holds else DIFFERS


def score(study: str, label: str, key: str = "accuracy", length: int | None = None) -> float:
    """The median over seeds."""
    runs = [run for run in records.load(study)["values"] if run["label"] == label and "test" in run]
    return median(run["test"][key] for run in runs if length in (None, run["recipe"]["length"]))


def sab_claims() -> Iterator[Claim]:
    sab, lstm, least = (score("copying", label, length=300) for label in ("SAB (5, 5)", "LSTM", "SAB (1, 1)"))
    yield Claim(11, "SAB (5, 5) copies at delay 300", "99.9%", f"{sab:.1%}", sab >= 0.99, True)
    yield Claim(11, "Full BPTT does not", "35.9%", f"{lstm:.1%}", lstm < 0.5, True)
    yield Claim(11, "Nor does the smallest budget", "43.1%", f"{least:.1%}", least < 0.6, True)
    lstm = score("copying", "LSTM", length=100)
    yield Claim(11, "Full BPTT copies at delay 100", "99.8%", f"{lstm:.1%} in 5,000 steps", lstm >= 0.99, True)
    sab, cut = (score("adding", label, "mse") for label in ("SAB (10, 10)", "LSTM, truncated at 50"))
    yield Claim(
        12, "On adding, SAB beats truncated BPTT", "2.0e-6 against 3.0e-4", f"{sab:.1e} against {cut:.1e}", sab < cut
    )
    yield Claim(12, 'The table calls that loss "CE"', "no probability model is given", "we use mean squared error")
    sab, full, cut = (score("ptb", label, "bpc") for label in ("SAB (10, 5, 10)", "LSTM", "LSTM, truncated at 5"))
    ours = (
        f"{sab:.3f}, between {full:.3f} and {cut:.3f}" if full < sab < cut else f"{sab:.3f}; {full:.3f} and {cut:.3f}"
    )
    yield Claim(
        13, "On PTB, SAB lies between full and truncated BPTT", "1.42, between 1.36 and 1.44", ours, full < sab < cut
    )
    yield Claim(22, "The prose says SAB beats full BPTT on Text8", "its table says 1.47 against 1.42, a loss")
    yield Claim(22, "SAB (10, 10, 10) on Text8", "1.45 in Table 2, and 1.44 in Table 6")
    sab, lstm = (score("pfashion", label) for label in ("SAB (14, 10, 14)", "LSTM"))
    yield Claim(
        14, "On permuted images SAB beats the LSTM", "94.2% against 90.3%", f"{sab:.1%} against {lstm:.1%}", sab > lstm
    )
    yield Claim(14, "On CIFAR-10 SAB beats a Transformer", "64.5% against 62.2%")
    far = median(run["transfer"]["5000"] for run in records.load("transfer")["values"] if run["label"] == "fixed delay")
    yield Claim(15, "Trained at delay 100, it keeps much at 5,000", "41%", f"{far:.1%}", far >= 0.3, True)
    on, off = (score("ablations", f"SAB (1, 1){suffix}") for suffix in ("", ", no mental updates"))
    yield Claim(
        16, "Mental updates help at the smallest budget", "57.9% against 49.0%", f"{on:.1%} against {off:.1%}", on > off
    )
    dense = score("ablations", "full attention, truncated at 5")
    yield Claim(16, "Dense reads with truncation fail", "40.5%", f"{dense:.1%}", dense < 0.6, True)


def sas_claims() -> Iterator[Claim]:
    record, ablations = records.load("smollm2-135m"), records.load("sas-ablations")
    losses = {label: result["losses"] for each in (ablations, record) for label, result in trial(each, "loss").items()}

    def beats(slide: int, claim: str, reported: str, better: str, worse: str) -> Claim:
        gain = paired.difference(losses[worse], losses[better])
        return Claim(slide, claim, reported, f"by {gain:.3f} nats", gain.low > 0)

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


def table(paper: str) -> str:
    claims = {"sab": sab_claims, "sas": sas_claims}[paper]()
    header = ["slide", "claim", "reported by the paper", "measured here", "verdict"]
    return markdown(header, [[*claim[:4], claim.verdict] for claim in claims])
