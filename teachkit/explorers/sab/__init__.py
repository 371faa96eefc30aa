"""The explorers of SAB."""

from teachkit.explorers.sab.attention import attention_maps, lock_in, released_code
from teachkit.explorers.sab.build import four_pieces, race, three_loops, your_answers
from teachkit.explorers.sab.delay import credit_by_delay
from teachkit.explorers.sab.live import LiveTraining
from teachkit.explorers.sab.paths import gradient_paths
from teachkit.explorers.sab.results import (
    budget_sweep,
    failed_seeds,
    length_transfer,
    memory_cost,
    memory_swap,
    sab_tables,
)
from teachkit.explorers.sab.scenes import backward_routes, copying_task, remembers, sab_step, why_sparse
from teachkit.explorers.sab.threshold import real_scores, threshold

__all__ = [
    "LiveTraining",
    "attention_maps",
    "backward_routes",
    "budget_sweep",
    "copying_task",
    "credit_by_delay",
    "failed_seeds",
    "four_pieces",
    "gradient_paths",
    "length_transfer",
    "lock_in",
    "memory_cost",
    "memory_swap",
    "race",
    "real_scores",
    "released_code",
    "remembers",
    "sab_step",
    "sab_tables",
    "three_loops",
    "threshold",
    "why_sparse",
    "your_answers",
]
