"""Explorers of the ideas inside the kernels."""

from teachkit.explorers.explorer import Explorer, Presets, choice, registered, slider, toggle
from teachkit.plots.sas import kernels


@registered
def online_softmax() -> Explorer:
    """A softmax that is computed one block of keys at a time."""
    controls = {"tiles": slider("blocks seen", range(1, 5), 3, width=300), "sparse": toggle("SAS's gates", False)}
    return Explorer(kernels.online_picture, controls)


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
