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
ABLATIONS = Table(
    "SAS paper, Table 1, p. 6",
    "GPQA accuracy (%) and output tokens of Qwen3-4B at budget 2048",
    {
        "dense": {"GPQA": 56.1, "tokens": 8547},
        "softmax gate, full scope": {"GPQA": 54.4, "tokens": 7109},
        "outer gate": {"GPQA": 41.6, "tokens": 13807},
        "sigmoid gate": {"GPQA": 17.0, "tokens": 28444},
        "raw logits": {"GPQA": 18.8, "tokens": 26401},
        "straight-through": {"GPQA": 46.0, "tokens": 7289},
        "sparse scope (SAS)": {"GPQA": 54.8, "tokens": 7410},
        "noise scope": {"GPQA": 52.2, "tokens": 7552},
    },
)
GENERATION = Table(
    "SAS paper, Fig. 6, p. 14",
    "Qwen3-4B on AIME25 at budget 4096, with a cap of 32,768 tokens",
    {"distillation": {"tokens": 19418, "capped": 21.67}, "SAS": {"tokens": 16960, "capped": 6.67}},
)


def grid(source: str, unit: str, columns: list[str], rows: dict[str, list[float]]) -> Table:
    """A table in which every row has every column."""
    return Table(
        f"SAS paper, {source}", unit, {name: dict(zip(columns, row, strict=True)) for name, row in rows.items()}
    )


SIZES = ["Qwen3-4B", "Qwen3-8B", "Qwen3-14B"]
GPQA = grid(
    "Table 2, p. 10",
    "GPQA accuracy (%) at budget 1024",
    SIZES,
    {"dense": [56.19, 60.54, 65.25], "distillation": [39.84, 39.43, 45.64], "SAS": [50.41, 53.17, 61.14]},
)
MATH = grid(
    "Table 2, p. 10",
    "accuracy (%), by task, backbone and budget",
    ["AIME24 4B 2048", "AIME24 14B 2048", "AIME25 8B 2048", "AIME25 14B 2048", "MATH500 4B 4096", "GPQA 8B 4096"],
    {"distillation": [55.83, 63.65, 43.30, 48.70, 94.10, 60.48], "SAS": [68.85, 77.76, 58.41, 64.19, 93.67, 60.42]},
)
LONGBENCH = grid(
    "Table 3, p. 10",
    "LongBench average",
    SIZES,
    {
        "dense": [52.2, 54.4, 56.6],
        "distillation, 2048": [51.2, 52.6, 54.9],
        "SAS, 2048": [51.5, 53.4, 55.8],
        "distillation, 4096": [51.9, 53.8, 55.7],
        "SAS, 4096": [52.0, 53.9, 56.2],
    },
)
LONGBENCH_8K = grid(
    "Table 3, p. 10",
    "LongBench score of Qwen3-4B at budget 2048, on inputs of 8K tokens or more",
    ["8K+"],
    {"distillation": [48.4], "SAS": [48.8]},
)
LONGBENCH_8K_GAIN_IN_INTRODUCTION = 3.2  # p. 3
BFCL = grid(
    "Tables 4 and 5, p. 11",
    "BFCL Multi-Turn accuracy (%)",
    SIZES,
    {
        "dense": [35.75, 42.75, 44.50],
        "distillation, 2048": [29.00, 34.38, 38.88],
        "SAS, 2048": [32.50, 36.75, 39.50],
        "SAS, 4096": [34.38, 41.25, 44.00],
    },
)
JOINT = grid(
    "Tables 6 and 7, pp. 11-12",
    "average score of OLMo3-7B after continued pretraining",
    ["general", "LongBench"],
    {"base": [43.88, 29.0], "512-token window": [43.24, 28.0], "HiLS": [41.68, 30.0], "SAS": [43.28, 30.0]},
)
RULER = grid(
    "Table 8, p. 21",
    "RULER score of Qwen3-14B at budget 4096, by context",
    ["16K", "32K", "64K", "128K"],
    {
        "dense": [92.91, 92.15, 92.19, 82.23],
        "distillation": [76.77, 64.96, 42.34, 22.36],
        "SAS": [83.35, 66.82, 45.92, 29.95],
    },
)
SCOPE = grid(
    "Table 9, p. 21",
    "accuracy (%), by task, backbone and budget",
    ["GPQA 8B 1024", "GPQA 4B 2048", "AIME24 14B 2048", "MATH500 14B 4096", "AIME25 8B 4096"],
    {"full scope": [55.62, 54.40, 76.67, 94.12, 64.24], "sparse scope": [53.17, 54.86, 77.76, 95.23, 63.41]},
)
