"""Why SAS wins on SmolLM2, and what a few dense layers do for distant facts."""

from teachkit.experiments.sas import results, why
from teachkit.experiments.sas.results import GateRecord
from teachkit.experiments.sas.why import Why
from teachkit.plots import Chart, Picture, bars, theme
from teachkit.plots.sas.results import whiskers
from teachkit.plots.theme import axis

SHARE = {"tickformat": ".0%"}
TESTS = {  # a chart's heading -> a bar's label -> the study's condition
    "Where? Use SAS in only some layers": {
        "SAS in all 30 layers": "sas",
        "SAS in just the 8<br>layers with sinks": "sink-layers",
        "SAS in just<br>the other 22": "other-layers",
    },
    "Why? Keep distillation away from the sinks": {
        "SAS": "sas",
        "distillation, with<br>extra sinks forbidden": "sinks-barred",
        "distillation, with random<br>blocks forbidden": "control",
    },
}
LAYERS = {
    results.DENSE: "every layer dense",
    results.ALL_SPARSE: "every layer sparse",
    results.CHOSEN_DENSE: "the blue layers dense",
    results.CONTROL_DENSE: "other layers dense instead",
}


def gains_picture(study: Why) -> Picture:
    """The swap of layers, and the test that bars the sinks."""
    nats = axis("lead over plain distillation (loss saved)", range=[-0.02, 0.09])
    gains = {condition: study.gain(condition) for condition in study.losses}
    shares = {condition: gain.value / gains["sas"].value for condition, gain in gains.items()}
    panels = []
    for heading, conditions in TESTS.items():
        colours = {label: theme.RIVAL if label.startswith("distillation") else theme.METHOD for label in conditions}
        leads = {label: gains[condition].value for label, condition in conditions.items()}
        chart = bars(heading, leads, colours, nats, None, height=130)
        for trace in chart.traces:
            if trace["type"] == "bar":
                trace["error_x"] = whiskers([gains[conditions[trace["name"]]]])
        for place, condition in enumerate(conditions.values()):
            chart.label(f"<b>{shares[condition]:.0%}</b>".replace("-", "−"), 0.09, place, anchor="right")
        panels.append(chart)
    title = f"SAS keeps {shares['sink-layers']:.0%} of its lead with just 8 layers. "
    title += f"Distillation closes {shares['sinks-barred']:.0%} of the gap if it avoids sinks"
    texts = f"{len(study.losses['sas'])} texts of {why.LENGTH:,} tokens"
    return Picture(title, panels, theme.measured(f"SmolLM2-135M at top_k 2, on {texts}. Whiskers are 95% intervals."))


def needles_picture(record: GateRecord) -> Picture:
    """Which layers look up distant facts, and how many needles are found when those layers stay dense."""
    lookups = results.lookups(record)
    colours = [theme.DENSE if layer in lookups.chosen else theme.LIGHT for layer in range(len(lookups.scores))]
    trace = {"type": "bar", "y": lookups.scores, "marker": {"color": colours}}
    trace |= {"hovertemplate": "layer %{x}: %{y:.0%}<extra></extra>"}
    across = axis(f"layer (the top {len(lookups.chosen)} are blue)")
    layers = Chart("Attention on a hidden number, in each layer's best head", [trace], across, SHARE, width=0.8)

    length = max(trial.length for trial in results.trials_of(record, "tradeoff"))
    tradeoffs = results.tradeoffs(record, length)
    tested = {key: each.needles for key, each in tradeoffs.items() if each.needles}
    found = {key: each.share.value for key, each in tested.items()}
    rows = {key: f"{name}<br>reads {tradeoffs[key].keys_read:.0%} of the keys" for key, name in LAYERS.items()}
    looks = dict(zip(rows.values(), (theme.DENSE, theme.METHOD, theme.METHOD, theme.GREY), strict=True))
    needles = bars("Hidden numbers found", {rows[key]: found[key] for key in rows}, looks, SHARE, ".0%", height=240)
    title = f"With {len(lookups.chosen)} of {len(lookups.scores)} layers dense, the model finds "
    title += f"{found[results.CHOSEN_DENSE]:.0%} of the hidden numbers, up from {found[results.ALL_SPARSE]:.0%}"
    hidden = sum(map(len, tested[results.DENSE].found))
    stamp = theme.measured(
        f"SmolLM2-135M with SAS's selectors at top_k {record.settings['top_k']}, on {hidden} needles in texts of "
        f"{length:,} tokens. The layers were chosen on other texts."
    )
    return Picture(title, [layers, needles], stamp)
