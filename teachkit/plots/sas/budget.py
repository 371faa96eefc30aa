"""The headline figure: test loss against budget, SAS's gain over distillation, and what each stage of training adds."""

import plotly.graph_objects as go

from teachkit.experiments import paired
from teachkit.experiments.paired import Estimate
from teachkit.experiments.sas import methods, report, runs
from teachkit.experiments.sas.results import Losses
from teachkit.experiments.sas.runs import GateRecord
from teachkit.plots import theme
from teachkit.plots.sas.looks import COLOURS, error_bars, in_words, model_name, require_among
from teachkit.plots.theme import Panel, Part, axis

PAIRS = {1024: methods.RIVALS[0], 4096: methods.RIVALS[1]}  # SAS and distillation, by the length of their training
STAGES = {
    methods.UNTRAINED: "before training",
    methods.HALF_DISTILLED: "first half: distillation",
    methods.DISTILLATION: "then more distillation",
    methods.SAS: "or then the model's loss (SAS)",
    methods.SAS_ALONE: "the model's loss from the start",
}
STAGES_AT_4096 = {
    methods.UNTRAINED: "before training",
    methods.DISTILLATION_4096: "distillation throughout",
    methods.SAS_4096: "distillation, then SAS",
}
LOSS = Panel(1, (0, 0.32))
GAIN = Panel(2, (0.42, 0.68))
STAGE = Panel(3, (0.73, 1))


def budget_figure(record: GateRecord, length: int = 1024, trained_at: int = 1024, top_k: int = 3) -> go.Figure:
    """`length` is that of the test. `top_k` is the budget at which the stages are compared."""
    top_ks = [trial.top_k for trial in runs.trials_of(record, "loss") if trial.length == length]
    require_among(list(PAIRS), length=length, trained_at=trained_at)
    require_among(top_ks, top_k=top_k)
    sas, distillation = PAIRS[trained_at]
    tested = {each: runs.losses(record, length, each) for each in top_ks}
    gains = {each: paired.difference(row[distillation].losses, row[sas].losses) for each, row in tested.items()}
    lines = {
        methods.FIRST_AND_WINDOW: methods.LABELS[methods.FIRST_AND_WINDOW],
        methods.QUEST: methods.LABELS[methods.QUEST],
        methods.UNTRAINED: methods.LABELS[methods.UNTRAINED],
        distillation: "distillation",
        sas: "SAS",
        methods.DENSE: methods.LABELS[methods.DENSE],
    }
    stages = STAGES if trained_at == 1024 else STAGES_AT_4096
    bars = stage_bars(tested[top_k], stages)

    budgets = theme.log_axis("top_k: blocks read", top_ks)
    zero = theme.shape("line", (0, 1), (0, 0), theme.stroke(COLOURS[distillation], 2), xref="x2 domain", yref="y2")
    seeds = theme.count(len(runs.runs_of(record, sas)), "seed", "seeds")
    stamp = theme.measured(
        f"{model_name(record)} on an {record.hardware}, blocks of {record.settings['block_size']} tokens, "
        f"the first one pinned. Trained at {trained_at:,} tokens, {seeds}; {report.sequences(tested[top_k][sas])}. "
        "Whiskers are 95% intervals over those sequences."
    )
    return theme.figure(
        [*(loss_line(tested, method, name) for method, name in lines.items()), gain_line(gains), bars],
        finding(gains),
        stamp,
        420,
        annotations=[
            LOSS.heading("Test loss (lower is better)"),
            GAIN.heading("SAS's gain over distillation"),
            STAGE.heading(f"Stages of training, at top_k {top_k}"),
            *(
                STAGE.label(name, 0, row - 0.2, size=12, xanchor="left", yanchor="bottom")
                for row, name in enumerate(stages.values())
            ),
        ],
        shapes=[zero],
        margin={"t": 95},
        **LOSS.axes(budgets, axis("nats")),
        **GAIN.axes(budgets, axis("nats; above 0, SAS is better", zeroline=False)),
        **STAGE.axes(
            axis("loss above dense (nats)", range=[0, 1.3 * max(bars["x"])], showgrid=False),
            {"range": [len(STAGES) - 0.6, -0.8], **theme.HIDDEN},
        ),
    )


def finding(gains: dict[int, Estimate]) -> str:
    """Where the interval of SAS's gain lies above zero, across it, and below it."""
    outcomes: dict[str, list[int]] = {"beats": [], "ties with": [], "loses to": []}
    for top_k, gain in gains.items():
        low, high = gain.interval or (0, 0)
        outcomes["beats" if low > 0 else "loses to" if high < 0 else "ties with"].append(top_k)
    clauses: list[str] = []
    for verb, top_ks in outcomes.items():
        if top_ks:
            clauses.append(f"{verb} {'it at' if clauses else 'distillation at top_k'} {in_words(top_ks)}")
    return f"SAS {'; '.join(clauses)}"


def loss_line(tested: dict[int, dict[str, Losses]], method: str, name: str) -> Part:
    is_dense = method == methods.DENSE
    return LOSS.trace(
        "scatter",
        name=name,
        x=list(tested),
        y=[row[method].loss for row in tested.values()],
        mode="lines" if is_dense else "lines+markers",
        line=theme.stroke(COLOURS[method], 2.2, dash="dash" if is_dense else "solid"),
        hovertemplate=f"{name} at top_k %{{x}}: %{{y:.3f}} nats<extra></extra>",
    )


def gain_line(gains: dict[int, Estimate]) -> Part:
    return GAIN.trace(
        "scatter",
        name="gain",
        x=list(gains),
        y=[gain.value for gain in gains.values()],
        error_y=error_bars(list(gains.values())),
        mode="lines+markers",
        line=theme.stroke(COLOURS[methods.SAS], 2.2),
        hovertext=[f"Gain at top_k {top_k}: {gain:+.3f} nats" for top_k, gain in gains.items()],
        hoverinfo="text",
        showlegend=False,
    )


def stage_bars(tested: dict[str, Losses], stages: dict[str, str]) -> Part:
    return STAGE.trace(
        "bar",
        name="stages",
        orientation="h",
        x=[tested[method].loss - tested[methods.DENSE].loss for method in stages],
        y=list(range(len(stages))),
        width=0.4,
        marker={"color": [COLOURS[method] for method in stages]},
        texttemplate="%{x:.3f}",
        constraintext="none",
        hoverinfo="skip",
        showlegend=False,
        **theme.OUTSIDE,
    )
