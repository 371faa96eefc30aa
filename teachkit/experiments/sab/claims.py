"""The SAB paper's claims, each judged from our records by the rule in `verdicts`."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import mean
from typing import NamedTuple

from teachkit.experiments import paired, records
from teachkit.experiments.records import Load
from teachkit.experiments.sab import results
from teachkit.experiments.sab.results import LEARNED, Result, runs_of
from teachkit.experiments.verdicts import Claim, Difference, Verdict, tested
from teachkit.papers import sab as paper

Seeds = list[Result]


class Scale(NamedTuple):
    suffix: str  # after a score
    spec: str
    unit: str  # of a difference
    margin: float  # the smallest difference that matters


SCALES = {
    "accuracy": Scale("%", ".1f", "points", margin=1),
    "bpc": Scale(" bits", ".3f", "bits", margin=0.01),
    "mse": Scale("", ".1e", "in squared error", margin=1e-5),
}


def claims(load: Load = records.load) -> Iterator[Claim]:
    yield from copying_claims(load)
    yield from adding_claims(load)
    yield from language_claims(load)
    yield from image_claims(load)
    yield from transfer_claims(load)
    yield from ablation_claims(load)


def setting(task: str, *methods: Seeds) -> str:
    """Such as "delay 100, 64 units, at most 5,000 updates, 10 seeds against 3 seeds"."""
    recipe = methods[0][0].recipe
    counts = " against ".join("1 seed" if len(seeds) == 1 else f"{len(seeds)} seeds" for seeds in methods)
    rewound = sum(run.rewinds > 0 for seeds in methods for run in seeds)
    overflows = f" ({rewound} restarted from their best weights after overflows)" if rewound else ""
    return f"{task}, {recipe.hidden_size} units, at most {recipe.steps:,} updates, {counts}{overflows}"


def reaches(slide: int, claim: str, stated: float, percents: list[float], bar: float, how: str, sign: int = 1) -> Claim:
    """A claim that the mean accuracy is above the `bar`, or with `sign` -1 that it is below."""
    lead = paired.over_seeds([sign * (percent - bar) for percent in percents])
    difference = Difference(lead, f"points {'above' if sign == 1 else 'below'} {bar:g}%")
    measured = f"{mean(percents):.1f}%; {sum(each >= bar for each in percents)} of {len(percents)} seeds reach {bar:g}%"
    return tested(slide, claim, f"{stated}%", measured, how, difference, same_task=True)


def copies(claim: str, stated: float, seeds: Seeds, sign: int = 1) -> Claim:
    how = setting(f"delay {seeds[0].recipe.length}", seeds)
    return reaches(11, claim, stated, scores(seeds, "accuracy"), 100 * LEARNED, how, sign)


def beats(
    slide: int, claim: str, stated: tuple[float, float], better: Seeds, worse: Seeds, task: str = "", headline: str = ""
) -> Claim:
    """A claim that one method's mean score is better than another's. `task` is named if it is not the paper's own."""
    metric = results.metric_of(better)
    suffix, spec, unit, margin = SCALES[metric]
    first = scores(better, metric)
    second = scores(worse, metric)
    higher, lower = (first, second) if metric == "accuracy" else (second, first)
    difference = Difference(paired.difference_over_seeds(higher, lower), unit, f"+{spec}", margin)
    reported = f"{stated[0]}{suffix} against {stated[1]}{suffix}"
    measured = f"{mean(first):{spec}}{suffix} against {mean(second):{spec}}{suffix}"
    how = setting(task or f"delay {better[0].recipe.length}", better, worse)
    return replace(tested(slide, claim, reported, measured, how, difference, same_task=not task), headline=headline)


def scores(seeds: Seeds, metric: str) -> list[float]:
    return [100 * run.accuracy if metric == "accuracy" else run.test[metric] for run in seeds]


def changes(run: Result, other: Result) -> str:
    """All that differs between two runs' recipes, but the seed."""
    before = other.recipe.but(seed=run.recipe.seed).settings()
    changed = {name: value for name, value in run.recipe.settings().items() if value != before[name]}
    return ", ".join(f"{name} {before[name]} → {value}" for name, value in changed.items())


def copying_claims(load: Load) -> Iterator[Claim]:
    record = results.parse(load("copying"))
    rows = paper.COPYING.rows
    stated = rows["SAB (5, 5)"]
    exact = runs_of(record, "exact-gradient", 100)
    claim = copies("SAB (5, 5) averages over 99% at delay 100", stated[100], exact)
    yield replace(claim, headline="SAB copies over 99% of the symbols after 100 steps")
    default = runs_of(record, "fast-floor", 100)
    claim = copies("The same, with our default preset", stated[100], default)
    yield replace(claim, setting=f"{claim.setting}; changed together: {changes(default[0], exact[0])}")
    yield copies("SAB (5, 5) averages over 99% at delay 300", stated[300], runs_of(record, "sab-5-5", 300))
    yield beats(
        11,
        "SAB (5, 5) beats an LSTM truncated at 20 steps",
        (stated[100], rows["LSTM, truncated at 20"][100]),
        runs_of(record, "sab-5-5", 100),
        runs_of(record, "lstm-truncated-at-20", 100),
        headline="SAB copies better than an LSTM with truncated BPTT",
    )
    yield beats(
        11,
        "At delay 300, SAB (5, 5) beats full BPTT",
        (stated[300], rows["LSTM"][300]),
        runs_of(record, "sab-5-5", 300),
        runs_of(record, "lstm", 300),
    )
    yield copies("Full BPTT averages over 99% at delay 100", rows["LSTM"][100], runs_of(record, "lstm-trained-long"))
    smallest = runs_of(record, "sab-1-1", 100)
    yield copies("SAB (1, 1) stays under 99%", rows["SAB (1, 1)"][100], smallest, sign=-1)


def adding_claims(load: Load) -> Iterator[Claim]:
    record = results.parse(load("adding"))
    rows = paper.ADDING.rows
    yield beats(
        12,
        "On adding, SAB has a lower loss than truncated BPTT",
        (rows["SAB (10, 10)"][200], rows["LSTM, truncated at 50"][200]),
        runs_of(record, "sab-10-10"),
        runs_of(record, "lstm-truncated-at-50"),
        task="length 200, mean squared error",
        headline="SAB adds two distant numbers with less error than truncated BPTT",
    )


def language_claims(load: Load) -> Iterator[Claim]:
    record = results.parse(load("ptb"))
    rows = paper.LANGUAGE.rows
    sab = rows["SAB (10, 5, 10)"]
    yield beats(
        13,
        "On the Penn Treebank, SAB needs fewer bits than an LSTM truncated at 5 steps",
        (sab["ptb"], rows["LSTM, truncated at 5"]["ptb"]),
        runs_of(record, "sab-10-5-10"),
        runs_of(record, "lstm-truncated-at-5"),
        task="Penn Treebank",
        headline="SAB predicts text in fewer bits than truncated BPTT",
    )
    full = rows["LSTM"]["text8"]
    reported = f"{sab['text8']} against {full} bits, and lower is better"
    verdict = Verdict.CONTRADICTED if sab["text8"] > full else Verdict.NOT_TESTED
    yield Claim(22, "On Text8, SAB beats full BPTT, as the paper's prose says", reported, verdict)
    main = rows["SAB (10, 10, 10)"]["text8"]
    supplement = paper.LANGUAGE_SUPPLEMENT.rows["SAB (10, 10, 10)"]["text8"]
    verdict = Verdict.CONTRADICTED if main != supplement else Verdict.NOT_TESTED
    yield Claim(
        22, f"On Text8, SAB (10, 10, 10) needs {main} bits", f"{main} in Table 2, {supplement} in Table 6", verdict
    )


def image_claims(load: Load) -> Iterator[Claim]:
    record = results.parse(load("pfashion"))
    rows = paper.IMAGES.rows
    yield beats(
        14,
        "On permuted images, SAB beats the LSTM",
        (rows["SAB"]["pmnist"], rows["LSTM"]["pmnist"]),
        runs_of(record, "sab-14-10-14"),
        runs_of(record, "lstm"),
        task="Fashion-MNIST at 14 by 14",
    )
    reported = f"{rows['SAB']['cifar10']}% against {rows['Transformer']['cifar10']}%"
    yield Claim(14, "On CIFAR-10, SAB beats a Transformer", reported, Verdict.NOT_TESTED)


def transfer_claims(load: Load) -> Iterator[Claim]:
    seeds = runs_of(results.parse(load("transfer")), "fixed-delay")
    ((delay, stated),) = paper.TRANSFER.rows["SAB"].items()
    percents = [100 * run.transfer.get(int(delay), 0) for run in seeds]  # a run that diverged has none
    words = f"Trained at delay 100, SAB keeps at least {stated:.0f}% at delay {delay:,}"
    claim = reaches(15, words, stated, percents, stated, setting("delay 100", seeds))
    yield replace(claim, headline=f"Trained to wait 100 steps, SAB copies at least {stated:.0f}% after {delay:,}")


def ablation_claims(load: Load) -> Iterator[Claim]:
    record = results.parse(load("ablations"))
    rows = paper.ABLATIONS.rows
    yield beats(
        16,
        "Mental updates help SAB (1, 1)",
        (rows["SAB (1, 1)"][100], rows["SAB (1, 1), no mental updates"][100]),
        runs_of(record, "sab-1-1"),
        runs_of(record, "sab-1-1-no-mental-updates"),
        headline="With the smallest budgets, mental updates improve copying",
    )
    yield beats(
        16,
        "With truncation at 5 steps, sparse reads beat full attention",
        (rows["SAB (5, 5)"][100], rows["full attention, truncated at 5"][100]),
        runs_of(record, "sab-5-5"),
        runs_of(record, "full-attention-truncated-at-5"),
        headline="With truncation, reading a few memories beats reading them all",
    )
