"""Does SAB reproduce? Length transfer, seeds that fail, the released code, and the cost of a growing memory."""

from statistics import mean

import plotly.graph_objects as go
import torch
from torch import Tensor

from teachkit import sab
from teachkit.data import drawing_from
from teachkit.experiments.sab.recipes import Recipe
from teachkit.experiments.sab.results import Result, Results, by_method, runs_of
from teachkit.papers import sab as paper
from teachkit.plots import theme
from teachkit.plots.charts import Chart, Source, from_source, side_by_side, stamp_of
from teachkit.plots.theme import PERCENT, Panel, Part, axis, log_axis, stroke

GRADIENTS = ("Algorithm 1 as written", "With the gradient floor")
RATES = {"slow": ("exact-gradient", "gradient-floor"), "fast": ("fast-exact", "fast-floor")}


def transfer_figure(record: Results, methods: list[str] | None = None) -> go.Figure:
    """The paper's one number, and beside it the mean and range of our seeds, for some methods or for all."""
    ((far, stated),) = paper.TRANSFER.rows["SAB"].items()
    finished = [run for run in record.values if not run.diverged and (methods is None or run.method in methods)]
    series = {
        runs[0].label: {delay: [run.transfer[delay] for run in runs] for delay in runs[0].transfer}
        for runs in by_method(finished).values()
    }
    bar = {"": {f"{far:,}": stated / 100}}
    delays = log_axis("test delay", list(finished[0].transfer))
    charts = [
        Chart("<b>The paper's SAB</b>", bar, "bar", axis("test delay"), axis("accuracy", **PERCENT), ".0%", True, 0.7),
        Chart("For comparison: our own models and recipes", series, "line", delays, PERCENT),
    ]
    ours = mean(run.transfer[int(far)] for run in finished if run.method == finished[0].method)
    title = f"At delay {far:,} the paper's SAB gets {stated:.0f}%, and our “{finished[0].label}” gets {ours:.0%}"
    seeds = " or ".join(dict.fromkeys(str(len(runs)) for runs in by_method(finished).values()))
    how = f"{finished[0].recipe.hidden_size} units, no training delay above 100. "
    how += f"A line is the mean of {seeds} seeds, with their range."
    stamp = f"{theme.reported(paper.TRANSFER.source)}<br>{theme.measured(how)}"
    colours = dict(zip(series, (theme.BLUE, theme.TEAL, theme.SKY, theme.GOLD), strict=False)) | {"": theme.ORANGE}
    return side_by_side(charts, title, stamp, colours=colours)


def retained_figure(runs: list[Result], source: Source) -> go.Figure:
    """Length transfer by the paper's protocol alone: its one number, and the mean and range of these seeds."""
    ((far, stated),) = paper.TRANSFER.rows["SAB"].items()
    bar = {"paper": {f"{far:,}": stated / 100}}
    line = {"ours": {delay: [run.transfer[delay] for run in runs] for delay in runs[0].transfer}}
    accuracy = axis("accuracy", range=[0, 1.05], tickformat=".0%", dtick=0.5)
    marked = [delay for delay in runs[0].transfer if delay in (100, 400, 1000, far)]
    delays = log_axis("test delay", marked, [f"{delay:,}" for delay in marked])
    reported = Chart("<b>Reported:</b> the paper's SAB", bar, "bar", axis("test delay"), accuracy, ".0%", True)
    measured = Chart("<b>Measured:</b> our own recipe", line, "line", delays, accuracy)
    if source == "both":
        measured.y = accuracy | axis("")
    stamp = stamp_of(source, theme.reported(paper.TRANSFER.source), theme.measured(model_of(runs[0].recipe)))
    charts = from_source(source, [reported], [measured])
    colours = {"paper": theme.TEAL, "ours": theme.BLUE}
    figure = side_by_side(charts, "Accuracy at longer delays", stamp, colours=colours, showlegend=False)
    return figure.update_traces(width=0.4, selector={"type": "bar"})


def floor_figure(record: Results, rates: str, delay: int) -> go.Figure:
    """Every seed's learning curve without the gradient floor and with it."""
    traces = []
    notes = []
    counts = []
    layout: dict[str, Part] = {}
    panels = [Panel(1, (0, 0.47)), Panel(2, (0.53, 1))]
    for panel, method, name in zip(panels, RATES[rates], GRADIENTS, strict=True):
        runs = runs_of(record, method, delay)
        recipe = runs[0].recipe
        traces += [seed_curve(panel, run) for run in runs if not run.diverged]
        counts.append(f"{sum(run.learned for run in runs)} of {len(runs)}")
        rewound = theme.count(sum(run.rewinds > 0 for run in runs), "seed", "seeds")
        worst = min(run.accuracy for run in runs)
        notes.append(panel.heading(f"<b>{name}</b><br>worst seed {worst:.1%}; {rewound} rewound"))
        accuracy = axis("validation accuracy" if panel is panels[0] else "", **PERCENT)
        layout |= panel.axes(axis("training update", range=[0, recipe.steps]), accuracy)
    title = f"{rates.capitalize()} rates, delay {delay}: "
    title += f"{counts[0]} seeds pass 99% as written, and {counts[1]} with the floor"
    how = f"{model_of(recipe)}, no curriculum. A curve ends when it passes {recipe.stop_at:.1%}. "
    how += "Orange seeds score under 99% on the test, which uses the best weights of the run."
    return theme.figure(
        traces, title, theme.measured(how), 420, annotations=notes, margin={"t": 84}, showlegend=False, **layout
    )


def seed_curve(panel: Panel, run: Result) -> Part:
    curve = run.curve("accuracy")
    return panel.trace(
        "scatter",
        name=f"{run.label}, seed {run.recipe.seed}",
        x=list(curve),
        y=list(curve.values()),
        mode="lines",
        line=stroke(theme.BLUE if run.learned else theme.ORANGE, 1.3),
        opacity=0.7,
        hovertemplate=f"seed {run.recipe.seed}, update %{{x:,}}: %{{y:.1%}}<extra></extra>",
    )


def seed_figure(run: Result) -> go.Figure:
    """One run's accuracy, and where its answers looked, as it trained."""
    series = {
        "accuracy": run.curve("accuracy"),
        "attention on steps 1-12": run.curve("early_share"),
        "attention on the last 20 steps": run.curve("recent_share"),
    }
    recipe = run.recipe
    last = run.history[-1]
    chart = Chart(
        "", series, "curve", axis("training update", range=[0, recipe.steps]), axis("on validation", **PERCENT)
    )
    title = (
        f"Seed {recipe.seed} ends at {last['accuracy']:.0%} on validation, "
        f"with {last['early_share']:.0%} of its attention on the symbols"
    )
    return side_by_side([chart], title, theme.measured(f"{model_of(recipe)}, delay {recipe.length}, {run.label}."))


def model_of(recipe: Recipe) -> str:
    return f"SAB with k_trunc {recipe.k_trunc}, k_top {recipe.k_top} and {recipe.hidden_size} units"


@torch.no_grad()
def query_figure(angle: int, k_top: int) -> go.Figure:
    """Eight random memories and two random scorers. The query turns in a plane."""
    with drawing_from(torch.Generator().manual_seed(5)):
        models = {"Algorithm 1": sab.SAB(1, 6, 1, k_top=k_top), "released code": sab.ReleasedSAB(1, 6, 1, k_top=k_top)}
        for layer in (models["released code"].score_memory, models["released code"].score_query):
            torch.nn.init.uniform_(layer.weight, -0.4, 0.4)  # its own start is too small to see
        models["Algorithm 1"].score_memory.weight.mul_(3)  # where tanh is straight, a query cannot choose
        memories = torch.randn(1, 8, 6)
        plane = 4 * torch.randn(2, 6)

    def scores_at(model: sab.SAB, degrees: int) -> Tensor:
        turn = torch.tensor(float(degrees)).deg2rad()
        query = turn.cos() * plane[0] + turn.sin() * plane[1]
        return model.score(query[None], model.key(memories))[0]

    scores = {}
    weights = {}
    moved = []
    for name, model in models.items():
        now = model.weigh(scores_at(model, angle))
        at_first = model.weigh(scores_at(model, 0))
        scores[name] = dict(enumerate(scores_at(model, angle).tolist(), 1))
        weights[name] = dict(enumerate(now.tolist(), 1))
        moved.append(float((now - at_first).abs().sum() / 2))
    return side_by_side(
        [
            Chart("Scores", scores, "line", axis("memory", dtick=1), axis("score", range=[-2, 2])),
            Chart("Weights", weights, "bar", axis("memory"), axis("weight", range=[0, 1.1]), None),
        ],
        f"Turning the query by {angle}° moves {moved[0]:.0%} of Algorithm 1's weight, "
        f"and {moved[1]:.0%} of the released code's",
        theme.schematic("random memories and weights, through sab.SAB and sab.ReleasedSAB."),
    )


def cost_figure(k_top: int, k_att: int) -> go.Figure:
    """How many memories a sequence stores, scores and reads, as it grows."""
    lengths = [100, 300, 1000, 3000, 10_000]
    stored = {length: torch.arange(length) // k_att for length in lengths}  # on entering each step
    scored = {length: int(counts.sum()) for length, counts in stored.items()}
    read = {length: int((counts - 1).clamp(0, k_top).sum()) for length, counts in stored.items()}
    series = {
        "memories scored": scored,
        "memories read": read,
        "states stored": {length: length // k_att for length in lengths},
    }
    counts = axis("over the whole sequence", type="log", range=[0, 8], dtick=2)
    longest = lengths[-1]
    title = (
        f"Over {longest:,} steps, {scored[longest] / read[longest]:,.0f} memories are scored for each one that is read"
    )
    stamp = theme.schematic("counts that follow from Algorithm 1, with no ties.")
    return side_by_side([Chart("", series, "line", log_axis("sequence length", lengths), counts)], title, stamp)
