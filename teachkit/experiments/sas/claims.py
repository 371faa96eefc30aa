"""The SAS paper's claims beside our records.

Only the ablations had a margin fixed before their runs, so no other study can find "no difference".
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import mean, median

from teachkit.experiments import paired, records
from teachkit.experiments.bench import rows as bench_rows
from teachkit.experiments.bench.rows import DecodeRow, SpeedRow
from teachkit.experiments.sas import results
from teachkit.experiments.sas.results import Coverage, GateRecord
from teachkit.experiments.verdicts import Claim, Difference, Verdict, tested
from teachkit.papers import Table
from teachkit.papers import sas as paper

MARGIN = 0.02  # nats
SHIPPED_GATES = "the shipped selectors, 1 seed"
SCHEDULES = (
    "The schedules differ too: SAS distils for half of the steps and then starts a new, lower learning rate, "
    "and distillation keeps one schedule throughout"
)


def claims(load: records.Load = records.load) -> list[Claim]:
    found = [
        *ablation_claims(results.load("sas-ablations", load)),
        *quality_claims(results.load("sas-at-scale", load), results.load("sas-laptop", load)),
        *untested_claims(),
        *coverage_claims(results.load("smollm2-135m", load)),
        retrieval_claim(results.load("dense-layers", load)),
        *speed_claims(load),
    ]
    return sorted(found, key=lambda claim: claim.slide)


def setting_of(record: GateRecord, method: str, top_k: int | str | None = None) -> str:
    settings = record.settings
    tokens = settings["steps"] * settings["batch_size"] * settings["length"]
    seeds = len(results.runs_of(record, method))
    documents = results.losses(record)[method].count
    return (
        f"SmolLM2-135M, {tokens:,} training tokens, top_k {top_k or settings['top_k']}, "
        f"{seeds} seed{'' if seeds == 1 else 's'}, {documents} documents"
    )


def lower_loss(
    slide: int, claim: str, reported: str, record: GateRecord, better: str, worse: str, top_k: int | None = None
) -> Claim:
    """A claim that one method's test loss is below another's. With enough seeds, its interval is over those."""
    found = results.losses(record, top_k=top_k)
    gain = Difference(paired.difference_over_seeds(found[worse].by_seed, found[better].by_seed), "nats", "+.4f", MARGIN)
    if gain.estimate.interval is None:
        gain = Difference(paired.difference(found[worse].losses, found[better].losses), "nats", "+.3f")
    measured = f"a loss that is {abs(gain.estimate.value):.3f} {'lower' if gain.estimate.value > 0 else 'higher'}"
    return tested(slide, claim, reported, measured, setting_of(record, better, top_k), gain)


def in_points(first: list[float], second: list[float]) -> Difference:
    """Between two shares that were measured on the same texts."""
    return Difference(paired.difference([100 * each for each in first], [100 * each for each in second]), "points")


def versus(table: Table, first: str, second: str, column: str) -> str:
    return f"{table.rows[first][column]} against {table.rows[second][column]}"


def on_gpqa(table: Table, first: str, second: str, column: str = "GPQA") -> str:
    return f"{table.rows[first][column]:.1f}% against {table.rows[second][column]:.1f}% on GPQA"


def ablation_claims(record: GateRecord) -> Iterator[Claim]:
    softmax = results.FULL_SCOPE
    rows = {records.slug(name): name for name in paper.ABLATIONS.rows}
    for claim, rival in {
        "A gate inside the softmax beats one outside": results.OUTER,
        "Softmax gates beat sigmoid gates": results.SIGMOID,
        "Softmax gates beat raw logits": results.RAW,
        "Softmax gates beat straight-through gates": results.STRAIGHT_THROUGH,
    }.items():
        found = lower_loss(10, claim, on_gpqa(paper.ABLATIONS, rows[softmax], rows[rival]), record, softmax, rival)
        yield replace(found, headline=claim if rival in (results.SIGMOID, results.STRAIGHT_THROUGH) else "")
    claim = "Early in training, full scope learns faster than sparse scope"
    yield lower_loss(9, claim, "stated in words", record, softmax, results.SPARSE_SCOPE)

    gates = (softmax, results.STRAIGHT_THROUGH)
    soft, hard = ([median(run.gradient_norms) for run in results.runs_of(record, gate)] for gate in gates)
    excess = Difference(paired.difference_over_seeds(hard, soft), "in norm", "+.2f")
    measured = f"median norm {mean(hard):.2f} against {mean(soft):.2f}"
    claim = "Straight-through gates have larger gradients"
    yield tested(27, claim, "a plot", measured, setting_of(record, softmax), excess)


def quality_claims(at_scale: GateRecord, laptop: GateRecord) -> Iterator[Claim]:
    length = at_scale.settings["length"]
    top_ks = [trial.top_k for trial in results.trials_of(at_scale, "loss") if trial.length == length]
    reported = on_gpqa(paper.GPQA, "SAS", "distillation", "Qwen3-4B")
    claim = "At a tight budget, SAS beats distillation"
    main = lower_loss(13, claim, reported, at_scale, results.SAS, results.DISTILLATION, min(top_ks))
    headline = "When few blocks may be read, SAS beats distillation (ours with a head start)"
    yield replace(main, setting=f"{main.setting}. {SCHEDULES}", headline=headline)
    claim = "The paper's whole recipe (random start, no pinned block) beats distillation"
    short_run = lower_loss(13, claim, reported, laptop, results.AS_PUBLISHED, results.DISTILLATION)
    yield replace(short_run, verdict=Verdict.NOT_TESTED)  # a random start needs far more tokens than this run has

    def gains(top_k: int) -> list[float]:
        found = results.losses(at_scale, top_k=top_k)
        return [a - b for a, b in zip(found[results.DISTILLATION].losses, found[results.SAS].losses, strict=True)]

    tight = gains(min(top_ks))
    loose = gains(max(top_ks))
    late = lead(paper.MATH, "GPQA 8B 4096")
    narrowing = tested(
        14,
        "A larger budget narrows SAS's lead",
        f"Qwen3-8B on GPQA: {lead(paper.GPQA, 'Qwen3-8B'):.1f} points with 1K tokens, and {late:.1f} with 4K",
        f"a lead of {mean(tight):.3f} with {min(top_ks)} blocks, and {mean(loose):.3f} with {max(top_ks)}",
        f"{setting_of(at_scale, results.SAS, f'{min(top_ks)} and {max(top_ks)}')}. {SCHEDULES}",
        Difference(paired.difference(tight, loose), "nats", "+.3f"),
    )
    yield replace(narrowing, headline="With more blocks to read, SAS's lead shrinks")


def lead(table: Table, column: int | str, row_suffix: str = "") -> float:
    return table.rows[f"SAS{row_suffix}"][column] - table.rows[f"distillation{row_suffix}"][column]


def gain_range(table: Table) -> str:
    budgets = [row.removeprefix("distillation") for row in table.rows if row.startswith("distillation")]
    gains = [lead(table, column, budget) for budget in budgets for column in table.rows["dense"]]
    return f"{min(gains):+.1f} to {max(gains):+.1f}"


def untested_claims() -> Iterator[Claim]:
    untested = Verdict.NOT_TESTED
    yield Claim(15, "SAS gains on LongBench", f"{gain_range(paper.LONGBENCH)} points", untested)
    yield Claim(16, "SAS gains on BFCL", f"{gain_range(paper.BFCL)} points", untested)
    yield Claim(17, "Joint pretraining nearly keeps the score", versus(paper.JOINT, "SAS", "base", "general"), untested)
    reported = f"{versus(paper.GENERATION, 'SAS', 'distillation', 'capped')} (%)"
    yield Claim(20, "SAS's reasoning reaches the length cap less often", reported, untested)
    reported = on_gpqa(paper.SCOPE, "sparse scope", "full scope", "GPQA 4B 2048")
    yield Claim(28, "After long training, sparse scope is as good as full scope", reported, untested)

    stated = paper.LONGBENCH_8K_GAIN_IN_INTRODUCTION
    tabled = lead(paper.LONGBENCH_8K, "8K+")
    claim = f"SAS gains {stated} points on LongBench's longest inputs"
    yield Claim(15, claim, f"its Table 3 gives {tabled:+.1f}", Verdict.CONTRADICTED)


def coverage_claims(record: GateRecord) -> Iterator[Claim]:
    trial = results.trials_of(record, "coverage")[0]
    found = results.only(record, trial, Coverage)
    sas = found[results.SAS_4096]
    distilled = found[results.DISTILLATION_4096]
    setting = f"{SHIPPED_GATES}, {sas.count} documents"

    claim = "SAS covers less attention mass than distillation"
    measured = f"{mean(sas.mass):.0%} against {mean(distilled.mass):.0%}, at top_k {trial.top_k}"
    shortfall = in_points(distilled.mass_by_sequence, sas.mass_by_sequence)
    yield tested(18, claim, "a plot", measured, setting, shortfall)

    claim = "SAS has more union recall than distillation"
    measured = f"{sas.recall:.0%} against {distilled.recall:.0%}, at top_k {trial.top_k}"
    excess = in_points(sas.recall_by_sequence, distilled.recall_by_sequence)
    yield tested(19, claim, "a plot", measured, setting, excess)


def retrieval_claim(record: GateRecord) -> Claim:
    """Judged on the longest texts."""
    length = max(trial.length for trial in results.trials_of(record, "tradeoff"))
    found = {method: each.needles.by_text for method, each in results.tradeoffs(record, length).items() if each.needles}
    sas = found[results.ALL_SPARSE]
    dense = found[results.DENSE]
    claim = tested(
        23,
        "In a context far longer than its budget, SAS retrieves less than dense attention",
        f"{paper.RULER.rows['SAS']['128K']:.0f}% against {paper.RULER.rows['dense']['128K']:.0f}% in 128K tokens",
        f"{mean(sas):.0%} against {mean(dense):.0%} in {length // 1024}K tokens",
        f"{SHIPPED_GATES}, every layer sparse, top_k {record.settings['top_k']}, {len(sas)} texts",
        in_points(dense, sas),
    )
    return replace(claim, headline="In a long text, SAS misses facts that dense attention finds")


def speed_claims(load: records.Load) -> Iterator[Claim]:
    reported = {int(context): gain for context, gain in paper.SPEED_UP.rows["batch 1"].items()}
    generate = bench_rows.parse(load("h200-bench-generate"), SpeedRow)
    ours = {row.context: row.speed_up for row in generate.values if is_the_papers_setting(row)}
    shortest = min(reported)
    longest = max(reported)
    yield Claim(
        21,
        "The speed-up grows with the context",
        f"{reported[shortest]}× to {reported[longest]}×",
        Verdict.MEASURED_ONCE,
        f"{ours[shortest]:.1f}× at {shortest:,} tokens, {ours[longest]:.1f}× at {longest:,}",
        f"Qwen3-4B's shape on an {generate.hardware}, 1 run",
    )
    decode = bench_rows.parse(load("h200-bench-decode"), DecodeRow)
    row = max(filter(is_the_papers_setting, decode.values), key=lambda row: row.context)
    yield Claim(
        22,
        "In a very long context, Top-K takes most of the attention's time",
        f"{max(paper.TOP_K_SHARE.rows['Top-K'].values()):.0f}%",
        Verdict.MEASURED_ONCE,
        f"{row.share('select'):.0%} at {row.context:,} tokens",
        f"Qwen3-4B's shape on an {decode.hardware}, 1 run",
    )


def is_the_papers_setting(row: SpeedRow | DecodeRow) -> bool:
    return row.shape == "Qwen3-4B" and row.batch == 1 and row.budget_tokens == 2048
