"""The SAB paper's claims, each judged from our records by the rule in `verdicts`."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import mean

from teachkit.experiments import paired, records
from teachkit.experiments.records import Load
from teachkit.experiments.sab import results
from teachkit.experiments.sab.results import LEARNED, METRICS, Result, Results, runs_of
from teachkit.experiments.sab.studies import STUDIES
from teachkit.experiments.verdicts import Claim, Difference, Verdict, tested
from teachkit.papers import sab as paper

Seeds = list[Result]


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
    difference = Difference(lead, f"points {'from' if sign == 1 else 'below'} {bar:g}%")
    measured = f"{mean(percents):.1f}%; {sum(each >= bar for each in percents)} of {len(percents)} seeds reach {bar:g}%"
    return tested(slide, claim, f"{stated}%", measured, how, difference, same_task=True)


def copies(claim: str, paper_row: str, seeds: Seeds, sign: int = 1) -> Claim:
    delay = seeds[0].recipe.length
    stated = paper.COPYING.rows[paper_row][delay]
    return reaches(11, claim, stated, scores(seeds, "accuracy"), 100 * LEARNED, setting(f"delay {delay}", seeds), sign)


def beats(slide: int, claim: str, record: Results, better: str, worse: str, column: int | str, task: str = "") -> Claim:
    """A claim that one method scores better than another, in a `column` of the paper's table: a length or a data set.

    `task` describes ours, if it is not the paper's own.
    """
    study = STUDIES[record.name]
    length = column if isinstance(column, int) else None
    rivals = [runs_of(record, method, length) for method in (better, worse)]
    metric = results.metric_of(record.values)
    _, _, spec, suffix, unit, margin = METRICS[metric]
    first, second = (scores(seeds, metric) for seeds in rivals)
    higher, lower = (first, second) if metric == "accuracy" else (second, first)
    difference = Difference(paired.difference_over_seeds(higher, lower), unit, f"+{spec}", margin)
    reported = f"{study.reported(better, column)}{suffix} against {study.reported(worse, column)}{suffix}"
    measured = f"{mean(first):{spec}}{suffix} against {mean(second):{spec}}{suffix}"
    how = setting(task or f"delay {length}", *rivals)
    return tested(slide, claim, reported, measured, how, difference, same_task=not task)


def scores(seeds: Seeds, metric: str) -> list[float]:
    return [100 * run.accuracy if metric == "accuracy" else run.test[metric] for run in seeds]


def changes(run: Result, other: Result) -> str:
    """All that differs between two runs' recipes, but the seed."""
    before = other.recipe.but(seed=run.recipe.seed).settings()
    changed = {name: value for name, value in run.recipe.settings().items() if value != before[name]}
    return ", ".join(f"{name} {before[name]} → {value}" for name, value in changed.items())


def claims(load: Load = records.load) -> Iterator[Claim]:
    """In the order of the slides."""
    names = ("copying", "ablations", "adding", "ptb", "pfashion", "transfer")
    copying, ablations, adding, ptb, fashion, transfer = (results.parse(load(name)) for name in names)

    claim = copies("SAB (5, 5) averages over 99% at delay 300", "SAB (5, 5)", runs_of(copying, "sab-5-5", 300))
    yield replace(claim, headline="With windows of 5 steps, SAB copies over 99% of the digits after 300 steps")
    exact = runs_of(copying, "exact-gradient", 100)
    yield copies("SAB (5, 5) averages over 99% at delay 100", "SAB (5, 5)", exact)
    default = runs_of(copying, "fast-floor", 100)
    claim = copies("The same, with our default preset", "SAB (5, 5)", default)
    yield replace(claim, setting=f"{claim.setting}; changed together: {changes(default[0], exact[0])}")
    claim = beats(11, "SAB (5, 5) beats an LSTM truncated at 20 steps", copying, "sab-5-5", "lstm-truncated-at-20", 100)
    yield replace(claim, headline="At delay 100, it copies better than truncated BPTT with windows of 20 steps")
    yield beats(11, "At delay 300, SAB (5, 5) beats our small LSTM with full BPTT", copying, "sab-5-5", "lstm", 300)
    yield copies("Full BPTT (chrono) averages over 99% at delay 100", "LSTM", runs_of(copying, "lstm-trained-long"))
    yield copies("SAB (1, 1) stays under 99%", "SAB (1, 1)", runs_of(copying, "sab-1-1", 100), sign=-1)
    words = "Our rewrite of the authors' code averages over 99% at delay 100"
    claim = copies(words, "SAB (5, 5)", runs_of(ablations, "released-code-5-5"))
    headline = "The authors' code, as we rewrote it, copies over 99% of the digits"
    yield replace(claim, headline=headline, reported=f"{claim.reported} for the paper's SAB")

    words = "On adding, SAB has a lower loss than truncated BPTT"
    yield beats(12, words, adding, "sab-10-10", "lstm-truncated-at-50", 200, "length 200, mean squared error")

    words = "On the Penn Treebank, SAB needs fewer bits than an LSTM truncated at 5 steps"
    claim = beats(13, words, ptb, "sab-10-5-10", "lstm-truncated-at-5", "ptb", "Penn Treebank")
    yield replace(claim, headline="On text (the Penn Treebank), SAB has a lower loss than truncated BPTT")

    words = "On permuted images, SAB beats the LSTM"
    yield beats(14, words, fashion, "sab-14-10-14", "lstm", "pmnist", "Fashion-MNIST at 14 by 14")
    reported = f"{paper.IMAGES.rows['SAB']['cifar10']}% against {paper.IMAGES.rows['Transformer']['cifar10']}%"
    yield Claim(14, "On CIFAR-10, SAB beats a Transformer", reported, Verdict.NOT_TESTED)

    seeds = runs_of(transfer, "fixed-delay")
    ((delay, stated),) = paper.TRANSFER.rows["SAB"].items()
    percents = [100 * run.transfer.get(int(delay), 0) for run in seeds]  # a run that diverged has none
    words = f"Trained at delay 100, SAB keeps at least {stated:.0f}% at delay {delay:,}"
    claim = reaches(15, words, stated, percents, stated, setting("delay 100", seeds))
    yield replace(claim, headline=f"Trained to wait 100 steps, SAB copies at least {stated:.0f}% after {delay:,}")

    yield beats(16, "Mental updates help SAB (1, 1)", ablations, "sab-1-1", "sab-1-1-no-mental-updates", 100)
    words = "When both are truncated at 5 steps, sparse reads beat reading every memory"
    claim = beats(16, words, ablations, "sab-5-5", "full-attention-truncated-at-5", 100)
    yield replace(claim, headline="At delay 100, with cuts, reading five memories beats reading all")

    text8 = {method: row.get("text8", 0) for method, row in paper.LANGUAGE.rows.items()}
    reported = f"{text8['SAB (10, 5, 10)']} against {text8['LSTM']} bits, and lower is better"
    verdict = Verdict.CONTRADICTED if text8["SAB (10, 5, 10)"] > text8["LSTM"] else Verdict.NOT_TESTED
    yield Claim(22, "On Text8, SAB beats full BPTT, as the paper's prose says", reported, verdict)
    main = text8["SAB (10, 10, 10)"]
    supplement = paper.LANGUAGE_SUPPLEMENT.rows["SAB (10, 10, 10)"]["text8"]
    reported = f"{main} in Table 2, {supplement} in Table 6"
    verdict = Verdict.CONTRADICTED if main != supplement else Verdict.NOT_TESTED
    yield Claim(22, f"On Text8, SAB (10, 10, 10) needs {main} bits", reported, verdict)
