"""Explorers of the ideas inside the kernels."""

from teachkit.explorers.explorer import Explorer, Presets, choice, registered, slider, toggle
from teachkit.plots.sas import kernels


@registered
def online_softmax() -> Explorer:
    """A softmax that is computed one block of keys at a time."""
    controls = {
        "tiles": slider("blocks seen", range(1, 5), 3, width=300),
        "log_gate": slider("block 3's log-gate", range(-6, 1), 0, width=340),
        "sums": toggle("show the sums", False),
        "sparse": toggle("SAS's gates", False),
    }
    presets: Presets = {"All blocks": {"tiles": 4}, "A closed gate": {"tiles": 4, "log_gate": -6}}
    return Explorer(kernels.online_picture, controls, presets, unused=lambda at: ["log_gate"] * at["sparse"])


@registered
def kernel_loads() -> Explorer:
    """The addresses that one program of a kernel loads and stores."""
    controls = {"program": slider("program", range(3), 2), "dim": choice("numbers in a token", [1, 8], 1)}
    return Explorer(kernels.loads_picture, controls, {"A tile of keys": {"dim": 8}})


@registered
def tile_skipping() -> Explorer:
    """The work that is wasted when the queries of a tile choose different blocks."""
    controls = {
        "tile": slider("queries in a tile", [1, 4, 16, 32, 64, 128], 16),
        "top_k": slider("top_k", [1, 2, 4, 8, 16], 4),
        "agreement": slider("agreement", [0.0, 0.25, 0.5, 0.75, 0.9, 1.0], 0.5, width=300),
    }
    presets: Presets = {"Queries agree": {"agreement": 1.0}, "Queries differ": {"agreement": 0.0}}
    return Explorer(kernels.tiles_picture, controls, presets)


@registered
def top_k_by_bisection() -> Explorer:
    """Top-K without a sort: guess a cut-off, count the scores that reach it, and halve the range."""
    controls = {
        "round_number": slider("round", range(1, 7), 1, width=300),
        "top_k": slider("top_k", range(1, 11), 4),
        "draw": slider("example", range(10), 0),
    }
    presets: Presets = {"The last round": {"round_number": 6}, "A tie": {"round_number": 6, "draw": 4}}
    return Explorer(kernels.bisection_picture, controls, presets)
