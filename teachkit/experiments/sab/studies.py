"""What `teachkit reproduce` can run. A study is data: methods with their recipes, and the paper's table to compare."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from teachkit.experiments.sab.recipes import Recipe, preset
from teachkit.papers import Table
from teachkit.papers import sab as paper

FIRST_SEED = 10  # the recipes were chosen on lower seeds
FRESH_SEED = 20  # later choices, such as the gradient floor, were made on seeds 10 to 19
FINAL_SEED = 60  # the preset `copying` was chosen on seeds 20 to 59, and on seeds from 1,000 up


@dataclass(frozen=True)
class Method:
    key: str  # stored in records, so it never changes
    label: str
    recipes: list[Recipe]
    paper_row: str = ""  # its row in the paper's table, where that is not its label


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


def at_delays(recipe: Recipe, delays: Iterable[int], count: int, first: int = FIRST_SEED) -> list[Recipe]:
    return [each for delay in delays for each in seeds(recipe.but(length=delay), count, first)]


def attention(recipe: Recipe, model: str = "attention") -> Recipe:
    """Full attention learns faster from a random scorer at the full rate than from SAB's start, so it gets that."""
    return recipe.but(model=model, init="wide", scorer_rate=1.0)


# Algorithm 1 as written: the exact gradient, with no floor.
EXACT = preset("copying-exact", steps=5000, stop_at=0.999)
EXACT_LONG = preset("copying-exact", length=300, learning_rate=4e-3, scorer_rate=0.07, stop_at=0.999)
EXACT_CURRICULUM = preset("copying-curriculum")
RANDOM_SCORER = EXACT.but(init="wide", scorer_rate=1.0)
CURRICULUM_TO_THE_END = EXACT_CURRICULUM.but(seed=FIRST_SEED, stop_at=None)
# The LSTM that can learn delay 100: the paper's width, the authors' limit on steps, and a start that suits long delays.
LARGE_LSTM = EXACT.but(model="lstm", hidden_size=128, init="chrono", learning_rate=3e-3, decay=0.0, seed=FIRST_SEED)
LARGE_LSTM = LARGE_LSTM.but(steps=200_000, stop_at=0.995, validate_every=500)

AS_WRITTEN = Method("exact-gradient", "SAB (5, 5) as written", seeds(preset("copying-exact"), 20, FRESH_SEED))
SHIPPED = {  # each of these models is a study of one run
    "copy-100": Method(
        "curriculum", "curriculum", [CURRICULUM_TO_THE_END.but(snapshot_at=(0, 100, 300, 500, 700, 800, 1200, 3200))]
    ),
    "copy-200": Method(
        "curriculum-random-scorer",
        "curriculum, random scorer",
        [CURRICULUM_TO_THE_END.but(length=200, init="wide", scorer_rate=1.0, snapshot_at=(0, 300, 3200))],
    ),
    "copy-100-lstm": Method("lstm", "LSTM, full BPTT", [LARGE_LSTM]),
    "copy-100-truncated": Method(
        "lstm-truncated-at-5", "LSTM, truncated at 5", [LARGE_LSTM.but(model="lstm-truncated", k_trunc=5, steps=6000)]
    ),
    "copy-100-attention": Method(
        "full-attention-curriculum", "full attention, curriculum", seeds(EXACT_CURRICULUM.but(model="attention"), 1)
    ),
    "copy-100-locked": Method(
        "novelty-start-sign-reversed", "novelty start, sign reversed", [EXACT.but(init="reversed", seed=13)]
    ),
}

LONG_DELAYS = (200, 300)
TEST_DELAYS = (100, 200, 400, 1000, 2000, 5000)
ADDING = preset("adding")
PTB = preset("ptb", init="novelty", scorer_rate=0.1)
FASHION = preset("pfashion")


def baseline(recipe: Recipe, long_recipe: Recipe) -> list[Recipe]:
    """Three seeds at delay 100, and one at each long delay."""
    return seeds(recipe, 3) + at_delays(long_recipe, LONG_DELAYS, 1)


def copying() -> Study:
    """Only SAB needs a lower learning rate at the long delays."""
    long = EXACT_LONG.but(learning_rate=EXACT.learning_rate)
    truncated = {"model": "lstm-truncated", "k_trunc": 20}
    smallest = {"k_trunc": 1, "k_top": 1}
    default = seeds(preset("copying"), 20, FINAL_SEED)
    methods = [
        Method("lstm", "LSTM", baseline(EXACT.but(model="lstm"), long.but(model="lstm"))),
        Method("full-attention", "full attention", baseline(attention(EXACT), attention(long))),
        Method(
            "lstm-truncated-at-20", "LSTM, truncated at 20", baseline(EXACT.but(**truncated), long.but(**truncated))
        ),
        Method(
            "sab-1-1",
            "SAB (1, 1)",
            seeds(EXACT.but(**smallest), 5) + at_delays(EXACT_LONG.but(**smallest), LONG_DELAYS, 1),
        ),
        Method("sab-5-5", "SAB (5, 5)", seeds(EXACT, 10) + at_delays(EXACT_LONG, LONG_DELAYS, 3)),
        AS_WRITTEN,
        Method(
            "fast-floor", "SAB (5, 5), default preset", default + at_delays(default[0], LONG_DELAYS, 10, FINAL_SEED)
        ),
        Method("lstm-trained-long", "LSTM, 128 units, chrono start", seeds(LARGE_LSTM, 3)),
    ]
    return Study("Copying, trained at each delay", methods, paper.COPYING)


def lock_in() -> Study:
    methods = [
        Method("novelty-start-sign-reversed", "novelty start, sign reversed", seeds(EXACT.but(init="reversed"), 5)),
        Method("random-scorer", "random scorer", seeds(RANDOM_SCORER, 5)),
        Method(
            "random-scorer-shifted-grid", "random scorer, shifted grid", seeds(RANDOM_SCORER.but(shift_grid=True), 5)
        ),
        Method("novelty-start", "novelty start", seeds(EXACT, 10)),
    ]
    return Study("How the starting weights decide whether Algorithm 1 as written learns to copy", methods)


def transfer() -> Study:
    methods = [
        Method("fixed-delay", "SAB, fixed delay", AS_WRITTEN.recipes, "SAB"),
        Method("curriculum", "SAB, curriculum", seeds(EXACT_CURRICULUM, 5)),
        Method("full-attention", "full attention", seeds(attention(EXACT), 3)),
        SHIPPED["copy-100-lstm"],
        SHIPPED["copy-100-truncated"],
    ]
    title = "Length transfer: trained on no delay above 100, tested on longer ones"
    return Study(title, methods, paper.TRANSFER, TEST_DELAYS)


def sweep() -> Study:
    """The curriculum takes out most of the luck of the seed, so that the budgets' effects can be seen."""
    short = preset("copying-live", length=30, steps=3000)
    methods = [
        Method(
            f"k-top-{k_top}-k-att-{k_att}-k-trunc-{k_trunc}",
            f"k_top {k_top}, k_att {k_att}, k_trunc {k_trunc}",
            seeds(short.but(k_top=k_top, k_att=k_att, k_trunc=k_trunc), 5),
        )
        for k_top, k_att, k_trunc in product((1, 2, 3, 5, 10), (1, 2, 3, 5), (1, 2, 3, 5, 10))
    ]
    return Study("What each budget does to learning", methods)


def ablations() -> Study:
    methods = []
    for k, count in {1: 5, 5: 10, 10: 3}.items():
        recipe = EXACT.but(k_trunc=k, k_top=k)
        without = seeds(recipe.but(model="sab-no-mental-updates"), 5 if k == 1 else 3)
        methods.append(Method(f"sab-{k}-{k}", f"SAB ({k}, {k})", seeds(recipe, count)))
        methods.append(Method(f"sab-{k}-{k}-no-mental-updates", f"SAB ({k}, {k}), no mental updates", without))
    dense = attention(EXACT, "attention-truncated")
    methods.append(Method("full-attention-truncated-at-5", "full attention, truncated at 5", seeds(dense, 3)))
    methods.append(Method("released-code-5-5", "released code (5, 5)", seeds(RANDOM_SCORER.but(model="released"), 1)))
    return Study("Mental updates, sparse access and the released code, on copying", methods, paper.ABLATIONS)


def adding() -> Study:
    truncated = ADDING.but(model="lstm-truncated", k_trunc=50)
    methods = [
        Method("lstm", "LSTM", seeds(ADDING.but(model="lstm"), 2)),
        Method("lstm-truncated-at-50", "LSTM, truncated at 50", seeds(truncated, 3)),
        Method("sab-10-10", "SAB (10, 10)", seeds(ADDING, 3)),
        Method("full-attention", "full attention", seeds(attention(ADDING), 1)),
    ]
    return Study("Adding", methods, paper.ADDING)


def ptb() -> Study:
    methods = [
        Method("lstm", "LSTM", [PTB.but(model="lstm")]),
        Method("lstm-truncated-at-5", "LSTM, truncated at 5", [PTB.but(model="lstm-truncated", k_trunc=5)]),
        Method("lstm-truncated-at-10", "LSTM, truncated at 10", [PTB.but(model="lstm-truncated", k_trunc=10)]),
        Method("sab-10-5-10", "SAB (10, 5, 10)", [preset("ptb")]),
        Method("sab-10-5-10-novelty-start", "SAB (10, 5, 10), novelty start", [PTB]),
    ]
    return Study("Characters of the Penn Treebank, at reduced size", methods, paper.LANGUAGE, needs_data=True)


def pfashion() -> Study:
    methods = [
        Method("lstm", "LSTM", [FASHION.but(model="lstm")]),
        Method("lstm-truncated-at-14", "LSTM, truncated at 14", [FASHION.but(model="lstm-truncated")]),
        Method("sab-14-10-14", "SAB (14, 10, 14)", [FASHION], "SAB"),
        Method("transformer", "Transformer", [FASHION.but(model="transformer", hidden_size=32)]),
    ]
    return Study("Permuted Fashion-MNIST, shrunk to 14 by 14", methods, paper.IMAGES, needs_data=True)


def shipped(name: str) -> Study:
    method = SHIPPED[name]
    test_lengths = () if name in ("copy-200", "copy-100-locked") else TEST_DELAYS
    return Study(f"A shipped model: {method.label}", [method], test_lengths=test_lengths)


def live() -> Study:
    recipe = preset("copying-live")
    return Study("The recipe behind the Train button", [Method("live", "live", seeds(recipe, 10))])


STUDIES = {
    **{name: shipped(name) for name in SHIPPED},
    "copying": copying(),
    "lock-in": lock_in(),
    "transfer": transfer(),
    "live": live(),
    "sweep": sweep(),
    "ablations": ablations(),
    "adding": adding(),
    "ptb": ptb(),
    "pfashion": pfashion(),
}
