"""The SAB paper's claims, each judged from our records by the rule in `verdicts`."""

from collections.abc import Iterator
from statistics import mean

from teachkit.experiments import paired, records
from teachkit.experiments.records import Load
from teachkit.experiments.sab import results
from teachkit.experiments.sab.results import LEARNED, Result, runs_of
from teachkit.experiments.verdicts import Claim, Verdict, judge
from teachkit.papers import sab as paper

Seeds = list[Result]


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


def copies(slide: int, claim: str, stated: float, seeds: Seeds, expected: bool = True) -> Claim:
    """A claim that a method's mean accuracy is above 99%, or that it is below."""
    sign = 1 if expected else -1
    margin = paired.over_seeds([sign * (run.accuracy - LEARNED) for run in seeds])
    measured = f"{paired.over_seeds([run.accuracy for run in seeds]):.1%}"
    recipe = seeds[0].recipe
    rates = ", fast rates" if recipe.peak_until else ""
    how = setting(f"delay {recipe.length}{rates}", seeds)
    return Claim(slide, claim, f"{stated}%", judge(margin, same_task=True), measured, how)


def beats(slide: int, claim: str, stated: tuple[float, float], better: Seeds, worse: Seeds, task: str = "") -> Claim:
    """A claim that one method's mean score is better than another's. `task` is named if it is not the paper's own."""
    metric = results.metric_of(better)
    spec = {"accuracy": ".1%", "mse": ".1e", "bpc": ".3f"}[metric]
    first = scores(better, metric)
    second = scores(worse, metric)
    higher, lower = (first, second) if metric == "accuracy" else (second, first)
    verdict = judge(paired.difference_over_seeds(higher, lower), same_task=not task)
    unit = "%" if metric == "accuracy" else ""
    reported = f"{stated[0]}{unit} against {stated[1]}{unit}"
    measured = f"{mean(first):{spec}} against {mean(second):{spec}}"
    return Claim(
        slide, claim, reported, verdict, measured, setting(task or f"delay {better[0].recipe.length}", better, worse)
    )


def scores(seeds: Seeds, metric: str) -> list[float]:
    return [run.accuracy if metric == "accuracy" else run.test[metric] for run in seeds]


def copying_claims(load: Load) -> Iterator[Claim]:
    record = results.parse(load("copying"))
    floor = results.parse(load("floor"))
    steps = results.parse(load("steps-to-copy"))
    rows = paper.COPYING.rows
    stated = rows["SAB (5, 5)"]
    yield copies(11, "SAB (5, 5) averages over 99% at delay 100", stated[100], runs_of(floor, "exact-gradient", 100))
    yield copies(11, "The same, with our fast rates and floor", stated[100], runs_of(floor, "fast-floor", 100))
    yield copies(11, "SAB (5, 5) averages over 99% at delay 300", stated[300], runs_of(floor, "fast-exact", 300))
    yield beats(
        11,
        "SAB (5, 5) beats an LSTM truncated at 20 steps",
        (stated[100], rows["LSTM, truncated at 20"][100]),
        runs_of(record, "sab-5-5", 100),
        runs_of(record, "lstm-truncated-at-20", 100),
    )
    yield beats(
        11,
        "At delay 300, SAB (5, 5) beats full BPTT",
        (stated[300], rows["LSTM"][300]),
        runs_of(record, "sab-5-5", 300),
        runs_of(record, "lstm", 300),
    )
    yield copies(11, "Full BPTT averages over 99% at delay 100", rows["LSTM"][100], runs_of(steps, "lstm-trained-long"))
    smallest = runs_of(record, "sab-1-1", 100)
    yield copies(11, "SAB (1, 1) stays under 99%", rows["SAB (1, 1)"][100], smallest, expected=False)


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
    accuracies = [run.transfer.get(int(delay), 0) for run in seeds]  # a run that diverged has none
    margin = paired.over_seeds([accuracy - stated / 100 for accuracy in accuracies])
    yield Claim(
        15,
        f"Trained at delay 100, SAB keeps at least {stated:.0f}% at delay {delay:,}",
        f"{stated}%",
        judge(margin, same_task=True),
        f"{paired.over_seeds(accuracies):.1%}",
        setting("delay 100", seeds),
    )


def ablation_claims(load: Load) -> Iterator[Claim]:
    record = results.parse(load("ablations"))
    rows = paper.ABLATIONS.rows
    yield beats(
        16,
        "Mental updates help SAB (1, 1)",
        (rows["SAB (1, 1)"][100], rows["SAB (1, 1), no mental updates"][100]),
        runs_of(record, "sab-1-1"),
        runs_of(record, "sab-1-1-no-mental-updates"),
    )
    yield beats(
        16,
        "With truncation at 5 steps, sparse reads beat full attention",
        (rows["SAB (5, 5)"][100], rows["full attention, truncated at 5"][100]),
        runs_of(record, "sab-5-5"),
        runs_of(record, "full-attention-truncated-at-5"),
    )
