"""Controls bound to plot functions. Each function here returns a widget: make it a cell's last line."""

from teachkit.explorers.both_papers import both_papers
from teachkit.explorers.display import Table as table
from teachkit.explorers.display import claims, results, show, source
from teachkit.explorers.explorer import EXPLORERS, Explorer, named
from teachkit.explorers.sab.attention import attention_maps, lock_in, released_code
from teachkit.explorers.sab.build import four_pieces, race, three_loops, your_answers
from teachkit.explorers.sab.live import LiveTraining
from teachkit.explorers.sab.paths import gradient_paths
from teachkit.explorers.sab.results import budget_sweep, length_transfer, memory_swap, sab_tables
from teachkit.explorers.sab.scenes import (
    backward_routes,
    copying_task,
    credit_by_delay,
    remembers,
    sab_step,
    why_sparse,
)
from teachkit.explorers.sab.threshold import real_scores, threshold
from teachkit.explorers.sas.decode import bytes_moved, cache_size, decode_breakdown, speed_ups
from teachkit.explorers.sas.kernels import kernel_loads, online_softmax, tile_skipping
from teachkit.explorers.sas.live import LiveGates
from teachkit.explorers.sas.method import attn_gate, block_summaries, gate_gradients, training_signal
from teachkit.explorers.sas.results import ablation_runs, needles, sas_tables, selector_results, why_sas_wins
from teachkit.explorers.sas.story import block_choice, head_groups, kv_cache, real_text, transformer_attention
from teachkit.explorers.sas.toy import dials, gate_collapse, toy_question
