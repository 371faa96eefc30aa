"""The SAB paper's claims beside our records."""

from collections.abc import Iterator
from statistics import median

from teachkit.experiments import records
from teachkit.experiments.claims import Claim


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
