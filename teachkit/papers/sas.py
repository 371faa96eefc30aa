"""Li et al., SAS: Simple Attention Sparsification, arXiv:2609.13141v1."""

from teachkit.papers import Table

K = 1024

SPEED_UP = Table(
    "SAS paper, Fig. 7(a, b), p. 15",
    "decode speed-up of the whole of Qwen3-4B on one GPU, by context; batch 8 is approximate",
    {"batch 1": {64 * K: 2.4, 256 * K: 4.6, 512 * K: 5.6}, "batch 8": {64 * K: 13.0}},
)
TOP_K_SHARE = Table(
    "SAS paper, Fig. 7(c), p. 15",
    "share of the selector and sparse-attention stage (%), by context",
    {"Top-K": {8 * K: 21.0, 512 * K: 90.0}},
)
