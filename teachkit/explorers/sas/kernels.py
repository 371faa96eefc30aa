"""Explorers of the ideas inside the kernels."""

from teachkit.explorers.explorer import Explorer, Presets, registered, slider
from teachkit.plots.sas import kernels


@registered
def online_softmax() -> Explorer:
    """A softmax that is computed one tile of keys at a time."""
    controls = {"tiles": slider("tiles seen", range(1, 5), 3), "log_gate": slider("tile 3's log gate", range(-6, 1), 0)}
    presets: Presets = {"All tiles": {"tiles": 4}, "A closed gate": {"tiles": 4, "log_gate": -6}}
    return Explorer(kernels.online_figure, controls, presets)


@registered
def tile_skipping() -> Explorer:
    """The work that is wasted when the queries of a tile choose different blocks."""
    controls = {
        "tile": slider("queries in a tile", [1, 4, 16, 32, 64, 128], 32),
        "top_k": slider("top_k", [1, 2, 4, 8, 16], 4),
        "agreement": slider("how far the queries agree", [0.0, 0.25, 0.5, 0.75, 0.9, 1.0], 0.5),
    }
    presets: Presets = {"Queries agree": {"agreement": 1.0}, "Queries differ": {"agreement": 0.0, "tile": 128}}
    return Explorer(kernels.tiles_figure, controls, presets)


@registered
def top_k_by_bisection() -> Explorer:
    """Top-K without a sort: guess a cut-off, count the scores that reach it, and halve the range."""
    controls = {
        "round_number": slider("round", range(1, kernels.ROUNDS + 1), 1),
        "top_k": slider("top_k", range(1, 11), 4),
        "draw": slider("example", range(10), 0),
    }
    presets: Presets = {
        "The last round": {"round_number": kernels.ROUNDS},
        "A tie": {"round_number": kernels.ROUNDS, "draw": 4},
    }
    return Explorer(kernels.bisection_figure, controls, presets)
