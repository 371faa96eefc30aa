"""What SAS's studies found: the loss at each budget, what the selectors cover, and how each variant trains."""

from collections.abc import Mapping, Sequence
from statistics import mean

from teachkit import checks
from teachkit.experiments import paired
from teachkit.experiments.paired import Estimate
from teachkit.experiments.sas import report, results
from teachkit.experiments.sas.example import SINK_LAYERS
from teachkit.experiments.sas.results import Coverage, GateRecord, Trial
from teachkit.plots import Chart, Picture, bars, lines, theme
from teachkit.plots.theme import Part, axis

COLOURS = {"SAS": theme.METHOD, "distillation": theme.RIVAL, "dense": theme.DENSE, "Quest": theme.INK}
PAIRS = {1024: results.RIVALS[0], 4096: results.RIVALS[1]}  # SAS and distillation, by the length of their training


def model_name(record: GateRecord) -> str:
    """Without its owner or its folder."""
    return record.settings["model"].split("/")[-1]


def in_words(numbers: Sequence[int]) -> str:
    """Such as "2, 3 and 5"."""
    *first, last = (f"{number:,}" for number in numbers)
    return f"{', '.join(first)} and {last}" if first else last


def whiskers(estimates: Sequence[Estimate]) -> Part:
    below = [each.value - each.interval[0] if each.interval else None for each in estimates]
    above = [each.interval[1] - each.value if each.interval else None for each in estimates]
    return {"array": above, "arrayminus": below, "thickness": 1.4, "width": 4, "color": theme.INK}


def budget_picture(record: GateRecord, length: int = 1024, trained_at: int = 1024) -> Picture:
    """The test loss against the budget, and SAS's gain over distillation. `length` is that of the test."""
    checks.one_of(PAIRS, length=length, trained_at=trained_at)
    top_ks = [trial.top_k for trial in results.trials_of(record, "loss") if trial.length == length]
    sas, distillation = PAIRS[trained_at]
    tested = {top_k: results.losses(record, length, top_k) for top_k in top_ks}
    shown = {
        "newest blocks": results.FIRST_AND_WINDOW,
        "Quest": results.QUEST,
        "distillation": distillation,
        "SAS": sas,
    }
    above_dense = {
        name: {top_k: row[key].loss - row[results.DENSE].loss for top_k, row in tested.items()}
        for name, key in shown.items()
    }
    gains = {top_k: paired.difference(row[distillation].losses, row[sas].losses) for top_k, row in tested.items()}

    budgets = theme.log_axis("top_k: blocks read", top_ks)
    nats = axis("nats", rangemode="tozero")
    dashes = {"newest blocks": "dot"}
    cost = lines("Loss above dense attention's", above_dense, COLOURS, budgets, nats, markers=True, dashes=dashes)
    ends = [0, *(end for gain in gains.values() for end in gain.interval or [gain.value])]
    span = [min(ends) - 0.005, max(ends) + 0.005]
    leads = {"": {top_k: gain.value for top_k, gain in gains.items()}}
    lead = lines("SAS's lead over distillation", leads, {"": theme.METHOD}, budgets, axis("nats", range=span), True)
    lead.traces[0]["error_y"] = whiskers(list(gains.values()))
    lead.rule(y=0, words="level")
    seeds = theme.count(len(results.runs_of(record, sas)), "seed", "seeds")
    stamp = theme.measured(
        f"{model_name(record)}, blocks of {record.settings['block_size']} tokens, the first one pinned. Trained at "
        f"{trained_at:,} tokens, {seeds}; {report.sequences(tested[top_ks[0]][sas])}. Whiskers are 95% intervals."
    )
    return Picture(who_wins(gains), [cost, lead], stamp)


def who_wins(gains: Mapping[int, Estimate]) -> str:
    """Where the whole interval of SAS's gain lies above zero, and where below it."""
    intervals = {top_k: gain.interval or (0, 0) for top_k, gain in gains.items()}
    ahead = [top_k for top_k, (low, _) in intervals.items() if low > 0]
    behind = [top_k for top_k, (_, high) in intervals.items() if high < 0]
    if ahead and behind:
        return f"SAS beats distillation at top_k {in_words(ahead)}, and trails it at {in_words(behind)}"
    if ahead or behind:
        return f"SAS {'beats' if ahead else 'trails'} distillation at top_k {in_words(ahead or behind)}"
    return "At no budget can we tell SAS from distillation"


def coverage_top_ks(record: GateRecord) -> list[int]:
    return [trial.top_k for trial in results.trials_of(record, "coverage")]


def covered(record: GateRecord, top_k: int) -> dict[str, list[Coverage]]:
    """The coverage of each seed of distillation and of SAS."""
    checks.one_of(coverage_top_ks(record), top_k=top_k)
    by_method = results.by_seed(record, Trial("coverage", record.settings["length"], top_k), Coverage)
    return {"distillation": by_method[results.DISTILLATION], "SAS": by_method[results.SAS]}


def coverage_stamp(record: GateRecord, seeds: list[Coverage]) -> str:
    counted = theme.count(len(seeds), "seed", "seeds")
    return theme.measured(f"{model_name(record)}, mean of {counted}, {report.sequences(seeds[0])}.")


def mean_mass(seeds: list[Coverage]) -> dict[int, float]:
    """By layer."""
    return dict(enumerate(map(mean, zip(*(seed.mass for seed in seeds), strict=True))))


def mass_picture(record: GateRecord, top_k: int = 3) -> Picture:
    coverage = covered(record, top_k)
    mass = {name: mean_mass(seeds) for name, seeds in coverage.items()}
    chart = lines("Share of dense attention in the blocks that are read", mass, COLOURS, axis("layer"), theme.PERCENT)
    chart.band(SINK_LAYERS[0] - 0.5, SINK_LAYERS[-1] + 0.5, "the layers with extra sinks")
    sas, distillation = (mean(mass[name][layer] for layer in SINK_LAYERS) for name in ("SAS", "distillation"))
    tested = results.losses(record, top_k=top_k)
    ours, theirs = (tested[method].loss for method in (results.SAS, results.DISTILLATION))
    title = f"In the shaded layers, SAS reads {sas / distillation:.0%} as much attention as distillation, "
    title += "yet it predicts better" if ours < theirs else "and predicts worse"
    subtitle = f"At top_k {top_k}, the loss is {ours:.3f} with SAS, and {theirs:.3f} with distillation."
    return Picture(title, [chart], coverage_stamp(record, coverage["SAS"]), subtitle)


def recall_picture(record: GateRecord) -> Picture:
    coverage = {top_k: covered(record, top_k) for top_k in coverage_top_ks(record)}

    def chart(heading: str, quantity: str) -> Chart:
        series = {
            name: {
                f"top_k {top_k}": mean(getattr(seed, quantity) for seed in row[name]) for top_k, row in coverage.items()
            }
            for name in ("distillation", "SAS")
        }
        return bars(heading, series, COLOURS, axis("", tickformat=".0%"), digits=".0%")

    higher = [
        mean(s.recall for s in row["SAS"]) > mean(s.recall for s in row["distillation"]) for row in coverage.values()
    ]
    shortfall = "not always higher" if any(higher) else "lower, unlike the paper's"
    title = f"Our SAS's union recall is {'higher, as in the paper' if all(higher) else shortfall}"
    charts = [chart("Union recall", "recall"), chart("Share of the blocks that some layer reads", "union")]
    return Picture(title, charts, coverage_stamp(record, coverage[max(coverage)]["SAS"]), agrees=all(higher))
