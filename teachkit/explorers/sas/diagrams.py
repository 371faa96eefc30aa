"""Diagrams of SAS that the reader steps through."""

from teachkit.explorers.explorer import Explorer, choice, registered, slider
from teachkit.plots.sas import diagrams, method


@registered
def kv_cache() -> Explorer:
    steps = [("prefill", 0), *((f"decode {step}", step) for step in range(1, 6))]
    controls = {"step": slider("step", steps, 0, width=420)}
    return Explorer(diagrams.cache_figure, controls, {"Fifth decode step": {"step": 5}})


@registered
def block_choice() -> Explorer:
    controls = {
        "position": slider("query's position", range(32), 29, width=420),
        "top_k": slider("top_k", range(1, 8), 2),
    }
    presets = {"An early query": {"position": 9}, "Keep every block": {"top_k": 7}}
    return Explorer(diagrams.blocks_figure, controls, presets)


@registered
def attn_gate() -> Explorer:
    controls = {"stage": slider("stage", diagrams.STAGES, "score", width=420)}
    return Explorer(diagrams.attn_gate_figure, controls, {"Start from the beginning": {"stage": "pool"}})


@registered
def training_signal() -> Explorer:
    controls = {"view": choice("view", method.VIEWS, "SAS in training")}
    presets = {
        "Hard Top-K alone": {"view": "hard Top-K alone"},
        "Distillation": {"view": "distillation"},
        "SAS at inference": {"view": "SAS at inference"},
    }
    return Explorer(method.method_figure, controls, presets)
