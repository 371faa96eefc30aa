"""The SAS deck's figures of decode speed: the paper's numbers first, and our GPU records beside them."""

from teachkit.experiments.bench.rows import DecodeRow, SpeedRow, parse
from teachkit.figures.slide import MEASURED, REPORTED, Slide
from teachkit.plots.sas import decode

OURS = f"{MEASURED} {{values[0][shape]}}'s shape, version {{versions[teachkit]}},<br>{{hardware}}."
BARS = {"l": 2, "r": 2, "t": 20, "b": 76}

SLIDES = {
    "sas/fig7a-latency": Slide(
        lambda load: decode.by_context_figure(parse(load("h200-bench-generate"), SpeedRow)),
        "The whole model's speed-up by context, as stated for Fig. 7(a). Ours times the forward pass in a CUDA graph.",
        (196, 114),
        f"{OURS} {REPORTED} Fig. 7(a).",
        BARS,
    ),
    "sas/fig7b-budget": Slide(
        lambda load: decode.by_batch_figure(parse(load("h200-bench-generate"), SpeedRow)),
        "The same by batch. The paper's 13 is approximate. Ours has a budget of 2,048 tokens.",
        (196, 114),
        f"{OURS} {REPORTED} Fig. 7(b).",
        BARS,
    ),
    "sas/fig7c-breakdown": Slide(
        lambda load, budget=2048: decode.stages_figure(parse(load("h100-bench-decode"), DecodeRow), budget),
        "Top-K's share of one layer's step, as stated for Fig. 7(c). Ours timed the Top-K kernel of version 0.1.0.",
        (200, 150),
        f"{REPORTED} Fig. 7(c). {MEASURED} one layer,<br>{{hardware}}, version {{versions[teachkit]}}.",
        margin={"l": 42, "r": 2},
    ),
}
