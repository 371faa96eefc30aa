"""What `teachkit reproduce` can run. A study is data: methods with their recipes, and the paper's table to compare."""

from dataclasses import dataclass
from itertools import product

from teachkit.experiments.records import slug
from teachkit.experiments.sab.recipes import Recipe, preset
from teachkit.papers import Table
from teachkit.papers import sab as paper

FIRST_SEED = 10  # the recipes were chosen on lower seeds
FRESH_SEED = 20  # later choices, such as the gradient floor, were made on seeds 10 to 19
FINAL_SEED = 60  # the preset `copying` was chosen on seeds 20 to 59, and on seeds from 1,000 up
TEST_DELAYS = (100, 200, 400, 1000, 2000, 5000)


@dataclass
class Method:
    label: str
    recipes: list[Recipe]
    key: str = ""  # stored in records, so it never changes. Unless it is given, "SAB (5, 5)" has the key "sab-5-5".
    paper_row: str = ""  # its row in the paper's table, where that is not its label

    def __post_init__(self) -> None:
        self.key = self.key or slug(self.label)


@dataclass(frozen=True)
class Study:
    title: str
    methods: list[Method]
    paper: Table | None = None
    test_lengths: tuple[int, ...] = ()  # for length transfer
    needs_data: bool = False

    @property
    def runs(self) -> list[tuple[Method, Recipe]]:
        return [(method, recipe) for method in self.methods for recipe in method.recipes]

    def paper_row(self, key: str) -> str:
        """The row of the paper's table that the method with this key answers, or "" if the study has no such method."""
        return next((method.paper_row or method.label for method in self.methods if method.key == key), "")

    def reported(self, key: str, column: int | str) -> float | None:
        """The paper's number for the method with this key, if it has one."""
        return self.paper.rows.get(self.paper_row(key), {}).get(column) if self.paper else None


def seeds(recipe: Recipe, count: int, first: int = FIRST_SEED) -> list[Recipe]:
    return [recipe.but(seed=seed) for seed in range(first, first + count)]


def at_delays(short: Recipe, long: Recipe, counts: tuple[int, int, int], first: int = FIRST_SEED) -> list[Recipe]:
    """So many seeds of `short` at delay 100, and of `long` at 200 and at 300."""
    recipes = (short, long.but(length=200), long.but(length=300))
    return [each for recipe, count in zip(recipes, counts, strict=True) for each in seeds(recipe, count, first)]


def attention(recipe: Recipe, model: str = "attention") -> Recipe:
    """Full attention learns faster from a random scorer at the full rate than from SAB's start, so it gets that."""
    return recipe.but(model=model, init="wide", scorer_rate=1.0)


def truncated(recipe: Recipe, k_trunc: int) -> Recipe:
    return recipe.but(model="lstm-truncated", k_trunc=k_trunc)


def budgets(recipe: Recipe, k: int) -> Recipe:
    return recipe.but(k_trunc=k, k_top=k)


# Algorithm 1 as written: the exact gradient, with no floor. Only SAB needs a lower learning rate at the long delays.
EXACT = preset("copying-exact", steps=5000, stop_at=0.999)
LONG = preset("copying-exact", scorer_rate=0.07, stop_at=0.999)
LONG_SAB = LONG.but(learning_rate=4e-3)
RANDOM_SCORER = EXACT.but(init="wide", scorer_rate=1.0)
CURRICULUM = preset("copying-curriculum", seed=FIRST_SEED)
COPY_100 = CURRICULUM.but(stop_at=None, snapshot_at=(0, 100, 300, 500, 700, 800, 1200, 3200))
COPY_200 = COPY_100.but(length=200, init="wide", scorer_rate=1.0, snapshot_at=(0, 300, 3200))
# The LSTM that can learn delay 100: the paper's width, the authors' limit on steps, and a start that suits long delays.
LARGE_LSTM = EXACT.but(model="lstm", hidden_size=128, init="chrono", learning_rate=3e-3, decay=0.0, seed=FIRST_SEED)
LARGE_LSTM = LARGE_LSTM.but(steps=200_000, stop_at=0.995, validate_every=500)
AS_WRITTEN = seeds(preset("copying-exact"), 20, FRESH_SEED)
DEFAULT = preset("copying")
TEXT = preset("ptb", init="novelty", scorer_rate=0.1)
BRIEF = preset("copying-live", length=30, steps=3000)  # its curriculum takes out most of the luck of the seed

SHIPPED = {  # each of these models is a study of one run
    "copy-100": Method("curriculum", [COPY_100]),
    "copy-200": Method("curriculum, random scorer", [COPY_200]),
    "copy-100-lstm": Method("LSTM, full BPTT", [LARGE_LSTM], "lstm"),
    "copy-100-truncated": Method("LSTM, truncated at 5", [truncated(LARGE_LSTM.but(steps=6000), 5)]),
    "copy-100-attention": Method("full attention, curriculum", [CURRICULUM.but(model="attention")]),
    "copy-100-locked": Method("novelty start, sign reversed", [EXACT.but(init="reversed", seed=13)]),
}
COPYING = [
    Method("LSTM", at_delays(EXACT.but(model="lstm"), LONG.but(model="lstm"), (3, 1, 3))),
    Method("full attention", at_delays(attention(EXACT), attention(LONG), (3, 1, 1))),
    Method("LSTM, truncated at 20", at_delays(truncated(EXACT, 20), truncated(LONG, 20), (3, 1, 1))),
    Method("SAB (1, 1)", at_delays(budgets(EXACT, 1), budgets(LONG_SAB, 1), (5, 1, 1))),
    Method("SAB (5, 5)", at_delays(EXACT, LONG_SAB, (10, 3, 3))),
    Method("SAB (5, 5) as written", AS_WRITTEN, "exact-gradient"),
    Method("SAB (5, 5), default preset", at_delays(DEFAULT, DEFAULT, (20, 10, 10), FINAL_SEED), "fast-floor"),
    Method("LSTM, 128 units, chrono start", seeds(LARGE_LSTM, 3), "lstm-trained-long"),
]
LOCK_IN = [
    Method("novelty start, sign reversed", seeds(EXACT.but(init="reversed"), 5)),
    Method("random scorer", seeds(RANDOM_SCORER, 5)),
    Method("random scorer, shifted grid", seeds(RANDOM_SCORER.but(shift_grid=True), 5)),
    Method("novelty start", seeds(EXACT, 10)),
]
TRANSFER = [
    Method("SAB, fixed delay", AS_WRITTEN, "fixed-delay", paper_row="SAB"),
    Method("SAB, curriculum", seeds(CURRICULUM, 5), "curriculum"),
    Method("full attention", seeds(attention(EXACT), 3)),
    SHIPPED["copy-100-lstm"],
    SHIPPED["copy-100-truncated"],
]
SWEEP = [
    Method(f"k_top {top}, k_att {att}, k_trunc {trunc}", seeds(BRIEF.but(k_top=top, k_att=att, k_trunc=trunc), 5))
    for top, att, trunc in product((1, 2, 3, 5, 10), (1, 2, 3, 5), (1, 2, 3, 5, 10))
]
ABLATIONS = [
    Method("SAB (1, 1)", seeds(budgets(EXACT, 1), 5)),
    Method("SAB (1, 1), no mental updates", seeds(budgets(EXACT, 1).but(model="sab-no-mental-updates"), 5)),
    Method("SAB (5, 5)", seeds(EXACT, 10)),
    Method("SAB (5, 5), no mental updates", seeds(EXACT.but(model="sab-no-mental-updates"), 3)),
    Method("SAB (10, 10)", seeds(budgets(EXACT, 10), 3)),
    Method("SAB (10, 10), no mental updates", seeds(budgets(EXACT, 10).but(model="sab-no-mental-updates"), 3)),
    Method("full attention, truncated at 5", seeds(attention(EXACT, "attention-truncated"), 3)),
    Method("released code (5, 5)", seeds(RANDOM_SCORER.but(model="released"), 3)),
]
ADDING = [
    Method("LSTM", seeds(preset("adding", model="lstm"), 2)),
    Method("LSTM, truncated at 50", seeds(truncated(preset("adding"), 50), 3)),
    Method("SAB (10, 10)", seeds(preset("adding"), 3)),
    Method("full attention", seeds(attention(preset("adding")), 1)),
]
PTB = [
    Method("LSTM", [TEXT.but(model="lstm")]),
    Method("LSTM, truncated at 5", seeds(truncated(TEXT, 5), 3, first=0)),
    Method("LSTM, truncated at 10", [truncated(TEXT, 10)]),
    Method("SAB (10, 5, 10)", seeds(preset("ptb"), 3, first=0)),
    Method("SAB (10, 5, 10), novelty start", [TEXT]),
]
FASHION = [
    Method("LSTM", seeds(preset("pfashion", model="lstm"), 3, first=0)),
    Method("LSTM, truncated at 14", [truncated(preset("pfashion"), 14)]),
    Method("SAB (14, 10, 14)", seeds(preset("pfashion"), 3, first=0), paper_row="SAB"),
    Method("Transformer", [preset("pfashion", model="transformer", hidden_size=32)]),
]


def shipped(name: str) -> Study:
    test_lengths = () if name in ("copy-200", "copy-100-locked") else TEST_DELAYS
    return Study(f"A shipped model: {SHIPPED[name].label}", [SHIPPED[name]], test_lengths=test_lengths)


STUDIES = {
    **{name: shipped(name) for name in SHIPPED},
    "copying": Study("Copying, trained at each delay", COPYING, paper.COPYING),
    "lock-in": Study("How the starting weights decide whether Algorithm 1 as written learns to copy", LOCK_IN),
    "transfer": Study(
        "Length transfer: trained on no delay above 100, tested on longer ones", TRANSFER, paper.TRANSFER, TEST_DELAYS
    ),
    "live": Study("The recipe behind the Train button", [Method("live", seeds(preset("copying-live"), 10))]),
    "sweep": Study("What each budget does to learning", SWEEP),
    "ablations": Study("Mental updates, sparse access and the released code, on copying", ABLATIONS, paper.ABLATIONS),
    "adding": Study("Adding", ADDING, paper.ADDING),
    "ptb": Study("Characters of the Penn Treebank, at reduced size", PTB, paper.LANGUAGE, needs_data=True),
    "pfashion": Study("Permuted Fashion-MNIST, shrunk to 14 by 14", FASHION, paper.IMAGES, needs_data=True),
}
