"""The explorers of SAB."""

from teachkit.explorers.sab.attention import attention_maps
from teachkit.explorers.sab.delay import credit_by_delay
from teachkit.explorers.sab.diagrams import backward_routes, copying_task, sab_step
from teachkit.explorers.sab.live import LiveTraining
from teachkit.explorers.sab.paths import gradient_paths
from teachkit.explorers.sab.results import (
    every_seed,
    failed_seeds,
    length_transfer,
    memory_cost,
    memory_swap,
    released_code,
    sab_tables,
)
from teachkit.explorers.sab.sweep import budget_sweep
from teachkit.explorers.sab.threshold import threshold

__all__ = [
    "LiveTraining",
    "attention_maps",
    "backward_routes",
    "budget_sweep",
    "copying_task",
    "credit_by_delay",
    "every_seed",
    "failed_seeds",
    "gradient_paths",
    "length_transfer",
    "memory_cost",
    "memory_swap",
    "released_code",
    "sab_step",
    "sab_tables",
    "threshold",
]
