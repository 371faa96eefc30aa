"""Trained selectors: what they cover, which needles they find, and how long the model then writes."""

from statistics import mean

import plotly.graph_objects as go

from teachkit.experiments.sas import methods, report, runs
from teachkit.experiments.sas.recipes import budget_tokens
from teachkit.experiments.sas.results import Coverage, Generation, Needles, share_of
from teachkit.experiments.sas.runs import GateRecord, Trial
from teachkit.papers import sas as paper
from teachkit.plots import theme
from teachkit.plots.charts import Chart, Source, from_source, side_by_side, stamp_of
from teachkit.plots.sas.looks import COLOURS, COLOURS_BY_NAME, SHIPPED_NAMES, error_bars, model_name, require_among
from teachkit.plots.theme import Panel, Part, axis

COMPARED = {"distillation": methods.DISTILLATION, "SAS": methods.SAS}
BAR_WIDTH = 0.27
PERCENT: Part = {"tickformat": ".0%"}


def coverage_top_ks(record: GateRecord) -> list[int]:
    return [trial.top_k for trial in runs.trials_of(record, "coverage")]


def covered(record: GateRecord, top_k: int) -> dict[str, list[Coverage]]:
    """The coverage of each seed of SAS and of distillation, by their names in a legend."""
    require_among(coverage_top_ks(record), top_k=top_k)
    results = runs.by_seed(record, Trial("coverage", record.settings["length"], top_k), Coverage)
    return {name: results[method] for name, method in COMPARED.items()}


def coverage_stamp(record: GateRecord, seeds: list[Coverage]) -> str:
    counted = theme.count(len(seeds), "seed", "seeds")
    how = f"{model_name(record)} on an {record.hardware}, mean of {counted}, {report.sequences(seeds[0])}."
    return theme.measured(how)


def mass_figure(record: GateRecord, top_k: int = 7) -> go.Figure:
    results = covered(record, top_k)

    def by_layer(seeds: list[list[float]]) -> dict[int, float]:
        return dict(enumerate(map(mean, zip(*seeds, strict=True))))

    plain = {name: by_layer([seed.mass for seed in seeds]) for name, seeds in results.items()}
    weighted = {name: by_layer([seed.value_mass for seed in seeds]) for name, seeds in results.items()}
    charts = [
        Chart("Attention mass covered, weights e<sup>z</sup>", plain, "curve", axis("layer"), PERCENT),
        Chart("The same, weights e<sup>z</sup>‖v‖", weighted, "curve", axis("layer"), PERCENT),
    ]
    title = (
        f"At top_k {top_k}, SAS covers {mean(plain['SAS'].values()):.1%} of the attention mass, "
        f"and distillation {mean(plain['distillation'].values()):.1%}"
    )
    return side_by_side(charts, title, coverage_stamp(record, results["SAS"]), colours=COLOURS_BY_NAME)


def mean_recall(record: GateRecord) -> dict[str, dict[int, float]]:
    """The union recall of each method, by top_k."""
    results = {top_k: covered(record, top_k) for top_k in coverage_top_ks(record)}
    return {name: {k: mean(seed.recall for seed in row[name]) for k, row in results.items()} for name in COMPARED}


def recall_figure(record: GateRecord) -> go.Figure:
    results = {top_k: covered(record, top_k) for top_k in coverage_top_ks(record)}
    recall = mean_recall(record)
    union = {name: {k: mean(seed.union for seed in row[name]) for k, row in results.items()} for name in COMPARED}
    higher = sum(recall["SAS"][top_k] > recall["distillation"][top_k] for top_k in results)
    outcome = {0: "lower, unlike the paper's", len(results): "higher, as in the paper"}.get(higher, "not always higher")
    scale = PERCENT | {"range": [0, 1.12], "dtick": 0.5}
    charts = [
        Chart(f"Union recall: SAS's is {outcome}", recall, x=axis("top_k"), y=scale, digits=".0%"),
        Chart("Share of blocks that some layer reads", union, x=axis("top_k"), y=scale, digits=".0%"),
    ]
    title = f"SAS has more union recall than distillation at {higher} of {len(results)} budgets"
    stamp = coverage_stamp(record, results[max(results)]["SAS"])
    return side_by_side(charts, title, stamp, colours=COLOURS_BY_NAME)


def needles_figure(record: GateRecord, top_k: int) -> go.Figure:
    trials = [trial for trial in runs.trials_of(record, "needles") if trial.top_k == top_k]
    results = {trial: runs.only(record, trial, Needles) for trial in trials}
    tokens_read = budget_tokens(top_k, record.settings["block_size"])
    lengths = sorted({trial.length for trial in trials})
    names = [f"{length:,}" + ("<br>(all is read)" if length <= tokens_read else "") for length in lengths]
    panels = {"prose": Panel(1, (0, 0.47)), "code": Panel(2, (0.53, 1))}

    traces = []
    notes = [panel.heading(f"Hidden in {text}") for text, panel in panels.items()]
    layout: Part = {}
    for text, panel in panels.items():
        for slot, (method, name) in enumerate(SHIPPED_NAMES.items(), start=-1):
            cells = {}
            for place, length in enumerate(lengths):
                middle = place + slot * BAR_WIDTH
                if cell := results.get(Trial("needles", length, top_k, text), {}).get(method):
                    cells[middle] = cell
                else:
                    notes.append(panel.label("not run", middle, 0.2, size=11, colour=theme.GREY, textangle=-90))
            bars = needle_bars(panel, name, cells)
            traces.append(bars | {"marker": {"color": COLOURS[method]}, "showlegend": text == "code"})
        x = axis("tokens in the text", range=[-0.5, len(lengths) - 0.5], **theme.ticks(range(len(lengths)), names))
        layout |= panel.axes(x, PERCENT | {"range": [0, 1.05]} | (axis("needles found") if text == "prose" else {}))

    longest = [row for trial, row in results.items() if trial.length == lengths[-1]]
    sas, dense = (mean(row[method].share.value for row in longest) for method in (methods.SAS_4096, methods.DENSE))
    title = (
        f"Reading {tokens_read:,} of {lengths[-1]:,} tokens, SAS finds {sas:.0%} of the needles, "
        f"and dense attention {dense:.0%}"
    )
    counted = longest[0][methods.DENSE]
    stamp = theme.measured(
        f"SmolLM2-135M with the shipped selectors at top_k {top_k}, on a {record.hardware}. "
        f"Each bar has {counted.count} texts with {len(counted.found[0])} needles in each. Whiskers are 95% intervals."
    )
    return theme.figure(traces, title, stamp, 420, annotations=notes, barmode="overlay", margin={"t": 95}, **layout)


def needle_bars(panel: Panel, name: str, cells: dict[float, Needles]) -> Part:
    shares = [cell.share for cell in cells.values()]
    return panel.trace(
        "bar",
        name=name,
        legendgroup=name,
        width=BAR_WIDTH,
        x=list(cells),
        y=[share.value for share in shares],
        error_y=error_bars(shares),
        hovertext=[f"{name}: {share:.0%}" for share in shares],
        hoverinfo="text",
    )


def generations(record: GateRecord) -> dict[str, Generation]:
    """What the model wrote with each of the two selectors, by their names in a legend."""
    results = runs.only(record, runs.trials_of(record, "generation")[0], Generation)
    return {SHIPPED_NAMES[method]: results[method] for method in (methods.DISTILLATION_4096, methods.SAS_4096)}


def generation_figure(record: GateRecord, source: Source = "both") -> go.Figure:
    """The paper's numbers, and beside them our counts, which are too small to show as percentages alone."""
    ours = generations(record)
    shares = {name: share_of(each.capped, each.count) for name, each in ours.items()}
    reported = paper.GENERATION.rows
    bare: Part = {"showticklabels": False, "showgrid": False}
    tokens = {name: {"mean tokens written": row["tokens"]} for name, row in reported.items()}
    capped = {name: {"reached the cap": row["capped"] / 100} for name, row in reported.items()}
    measured = {name: {name: share.value} for name, share in shares.items()}
    highest = [share.interval[1] if share.interval else share.value for share in shares.values()]
    one_scale = {"range": [0, 1.22 * max(*highest, *(row["capped"] / 100 for row in reported.values()))]}
    papers_charts = [
        Chart("<b>Reported:</b> Qwen3-4B on AIME25", tokens, y=bare, digits=",d", reported=True),
        Chart("", capped, y=bare | one_scale, digits=".2%", reported=True),
    ]
    our_chart = Chart("<b>Measured:</b> reached the cap", measured, y=PERCENT | one_scale, digits=None)
    charts = from_source(source, papers_charts, [our_chart])
    sas = ours["SAS"]
    how = f"{model_name(record)} finishing a line of text, with a cap of {sas.cap} tokens. Whiskers are 95% intervals."
    title = (
        f"In our test, SAS reaches the cap on {sum(sas.capped)} of {sas.count} prompts, "
        f"and distillation on {sum(ours['distillation'].capped)}"
    )
    stamp = stamp_of(source, theme.reported(paper.GENERATION.source), theme.measured(how))
    figure = side_by_side(charts, title, stamp, colours=COLOURS_BY_NAME)
    if source == "paper":
        return figure.update_layout(title_text="<b>How long the model writes, in the paper</b>")
    last = Panel(len(charts), (0, 1))
    for place, (name, share) in enumerate(shares.items()):
        bar = {"x": [place], "width": 0.7, "offset": -0.35, "error_y": error_bars([share]), "hoverinfo": "skip"}
        figure.update_traces(bar | {"hovertemplate": None}, selector={"name": name, "xaxis": last.x})
    counts = [f"{sum(each.capped)} of {each.count}" for each in ours.values()]
    return figure.update_layout({f"xaxis{last.suffix}": {"type": "linear", **theme.ticks(range(len(ours)), counts)}})
