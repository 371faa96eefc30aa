"""What each method of an evaluation loses and gains, against the share of the keys that it reads."""

from collections.abc import Callable

from teachkit.experiments.sas.evaluation import Evaluation
from teachkit.experiments.sas.results import DENSE, Tradeoff
from teachkit.plots import Chart, Picture, lines, theme

COLOURS = (theme.METHOD, theme.RIVAL)  # of the source, and of the first method beside it


def tradeoff(evaluation: Evaluation) -> Picture:
    """The result of `evaluate` with the measure "tradeoff". Each dot is one top_k."""
    dense = evaluation.get(DENSE)
    if not isinstance(dense, Tradeoff):
        raise ValueError("this picture needs an evaluation with the measure 'tradeoff'")

    names = dict.fromkeys(theme.plain(name) for name, _ in evaluation.rows.values())
    colours = dict(zip(names, COLOURS, strict=False)) | {DENSE: theme.DENSE}

    def panel(heading: str, value: Callable[[Tradeoff], float | None], y: dict[str, object]) -> Chart:
        series: dict[str, dict[float, float]] = {}
        for label, result in sorted(evaluation.items(), key=lambda item: item[1].keys_read):
            name = DENSE if label == DENSE else theme.plain(evaluation.rows[label][0])
            if (height := value(result)) is not None:
                series.setdefault(name, {})[result.keys_read] = height
        x = theme.axis("keys read", tickformat=".0%", rangemode="tozero")
        chart = lines(heading, series, colours=colours, x=x, y=y, markers=True)
        chart.rule(y=value(dense))
        return chart

    panels = [panel("Loss: lower is better", lambda each: each.loss, theme.axis("nats"))]
    if dense.needles:
        share = theme.axis("", tickformat=".0%", range=[0, 1.08])
        panels.append(panel("Needles found", lambda each: each.needles.share.value if each.needles else None, share))
    time = theme.axis("ms", rangemode="tozero")
    panels.append(panel("Time for each token", lambda each: each.milliseconds, time))
    stamp = theme.measured(f"{theme.plain(evaluation.model)}, {evaluation.hardware}")
    subtitle = " ".join(evaluation.heading.splitlines()[:-1])
    return Picture("What sparse attention loses, and what it gains", panels, stamp, subtitle)
