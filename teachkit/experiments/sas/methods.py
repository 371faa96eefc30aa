"""The methods that SAS's studies compare. Records store the keys, so a key never changes and a label may."""

DENSE = "dense"
ORACLE = "oracle"
WINDOW = "sliding-window"
STREAMING = "streamingllm"
FIRST_AND_WINDOW = "first-block-window"
QUEST = "quest"
UNTRAINED = "our-start-untrained"

DISTILLATION = "distillation"
HALF_DISTILLED = "distillation-first-half-only"
SAS = "distillation-then-sas"
SAS_ALONE = "sas-alone-full-scope"
SAS_4096 = "distillation-then-sas-trained-at-4-096"
DISTILLATION_4096 = "distillation-trained-at-4-096"

CAPPED = "sas-our-recipe"
SAS_ON_A_LAPTOP = "our-recipe-the-paper-s-gate"
AS_PUBLISHED = "sas-the-paper-s-recipe"

FULL_SCOPE = "softmax-gate-full-scope"
OUTER = "outer-gate"
SIGMOID = "sigmoid-gate"
RAW = "raw-logits"
STRAIGHT_THROUGH = "straight-through"
SPARSE_SCOPE = "sparse-scope-sas"
NOISE_SCOPE = "noise-scope"

LABELS = {
    DENSE: "dense",
    ORACLE: "oracle",
    WINDOW: "sliding window",
    STREAMING: "StreamingLLM",
    FIRST_AND_WINDOW: "first block + window",
    QUEST: "Quest",
    UNTRAINED: "untrained selector",
    DISTILLATION: "distillation",
    HALF_DISTILLED: "distillation, first 200 steps",
    SAS: "SAS",
    SAS_ALONE: "SAS with no distillation",
    SAS_4096: "SAS, trained at 4,096",
    DISTILLATION_4096: "distillation, trained at 4,096",
    CAPPED: "capped gate",
    SAS_ON_A_LAPTOP: "SAS, full scope",
    AS_PUBLISHED: "SAS, the paper's whole recipe",
    FULL_SCOPE: "softmax gate, full scope",
    OUTER: "outer gate",
    SIGMOID: "sigmoid gate",
    RAW: "raw logits",
    STRAIGHT_THROUGH: "straight-through",
    SPARSE_SCOPE: "sparse scope (SAS)",
    NOISE_SCOPE: "noise scope",
}
RIVALS = ((SAS, DISTILLATION), (SAS_4096, DISTILLATION_4096))  # pairs that saw the same sequences
