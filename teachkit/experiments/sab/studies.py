"""What `teachkit reproduce` can run. A study is data: labelled recipes, and the paper's table that they answer."""

from dataclasses import dataclass
from itertools import product

from teachkit.experiments.sab.recipes import Recipe, preset
from teachkit.papers import Table
from teachkit.papers import sab as paper


@dataclass(frozen=True)
class Study:
    title: str
    runs: list[tuple[str, Recipe]]
    paper: Table | None = None
    test_lengths: tuple[int, ...] = ()  # for length transfer


FIRST_SEED = 10  # the recipes were chosen on other seeds


def seeds(count: int, recipes: dict[str, Recipe]) -> list[tuple[str, Recipe]]:
    return [(label, recipe.but(seed=FIRST_SEED + n)) for label, recipe in recipes.items() for n in range(count)]


def attention(recipe: Recipe, model: str = "attention") -> Recipe:
    """Full attention learns faster from a random scorer at the full rate than from SAB's start, so it gets that."""
    return recipe.but(model=model, init="wide", scorer_rate=1.0)


def copying_table(delay: int) -> dict[str, Recipe]:
    """Only SAB needs the lower learning rate of "copying-long"."""
    recipe = preset("copying" if delay == 100 else "copying-long", length=delay)
    baseline = recipe.but(learning_rate=COPYING.learning_rate)
    return {
        "LSTM": baseline.but(model="lstm"),
        "full attention": attention(baseline),
        "LSTM, truncated at 20": baseline.but(model="lstm-truncated", k_trunc=20),
        "SAB (1, 1)": recipe.but(k_trunc=1, k_top=1),
        "SAB (5, 5)": recipe,
    }


def affordable(label: str, recipe: Recipe) -> bool:
    """At the long delays the baselines get one seed."""
    return label == "SAB (5, 5)" or recipe.seed == FIRST_SEED


COPYING, CURRICULUM = preset("copying"), preset("copying-curriculum")
ADDING, PTB, FASHION = preset("adding"), preset("ptb", init="novelty", scorer_rate=0.1), preset("pfashion")
SHORT = COPYING.but(length=20, steps=2000, warmup=100, validate_every=100)
SHIPPED = CURRICULUM.but(seed=FIRST_SEED, stop_at=None, snapshot_at=(0, 100, 300, 500, 700, 800, 1200, 3200))
DELAYS = (100, 200, 400, 1000, 2000, 5000)

STUDIES = {
    "copy-100": Study("The shipped model, trained on delays up to 100", [("curriculum", SHIPPED)], None, DELAYS),
    "copy-200": Study(
        "A model whose scorer starts at random, for the slide of attention over training",
        [
            (
                "curriculum, random scorer",
                SHIPPED.but(length=200, init="wide", scorer_rate=1.0, snapshot_at=(0, 300, 3200)),
            )
        ],
    ),
    "copying": Study(
        "Copying, each column trained at its own fixed delay",
        [
            *seeds(3, copying_table(100)),
            *(run for delay in (200, 300) for run in seeds(3, copying_table(delay)) if affordable(*run)),
        ],
        paper.COPYING,
    ),
    "lock-in": Study(
        "What decides whether SAB (5, 5) learns to copy at a fixed delay",
        seeds(
            5,
            {
                "novelty start, sign reversed": COPYING.but(init="reversed"),
                "random scorer": COPYING.but(init="wide", scorer_rate=1.0),
                "random scorer, shifted grid": COPYING.but(init="wide", scorer_rate=1.0, shift_grid=True),
            },
        )
        + seeds(10, {"novelty start": COPYING}),
    ),
    "transfer": Study(
        "Length transfer: trained on no delay above 100, tested on longer ones",
        [
            *seeds(5, {"fixed delay": COPYING, "curriculum": CURRICULUM}),
            *seeds(3, {"full attention": attention(COPYING)}),
        ],
        paper.TRANSFER,
        DELAYS,
    ),
    "live": Study("The recipe behind the Train button", seeds(10, {"live": preset("copying-live")})),
    "sweep": Study(
        "What each budget does to learning",
        seeds(
            3,
            {
                f"k_top {k_top}, k_att {k_att}, k_trunc {k_trunc}": SHORT.but(k_top=k_top, k_att=k_att, k_trunc=k_trunc)
                for k_top, k_att, k_trunc in product((1, 2, 5, 10), (1, 2, 5), (1, 5, 10))
            },
        ),
    ),
    "ablations": Study(
        "Mental updates, sparse access and the released code, on copying",
        seeds(
            3,
            {
                f"SAB ({k}, {k}){suffix}": COPYING.but(k_trunc=k, k_top=k, model=model)
                for k in (1, 5, 10)
                for suffix, model in (("", "sab"), (", no mental updates", "sab-no-mental-updates"))
            },
        )
        + seeds(
            1,
            {
                "full attention, truncated at 5": attention(COPYING, "attention-truncated"),
                "released code (5, 5)": COPYING.but(model="released"),
            },
        ),
        paper.ABLATIONS,
    ),
    "adding": Study(
        "Adding",
        seeds(
            2,
            {
                "LSTM": ADDING.but(model="lstm"),
                "LSTM, truncated at 50": ADDING.but(model="lstm-truncated", k_trunc=50),
                "SAB (10, 10)": ADDING,
            },
        )
        + seeds(1, {"full attention": attention(ADDING)}),
        paper.ADDING,
    ),
    "ptb": Study(
        "Characters of the Penn Treebank, at reduced size",
        [
            ("LSTM", PTB.but(model="lstm")),
            ("LSTM, truncated at 5", PTB.but(model="lstm-truncated", k_trunc=5)),
            ("LSTM, truncated at 10", PTB.but(model="lstm-truncated", k_trunc=10)),
            ("SAB (10, 5, 10)", preset("ptb")),
            ("SAB (10, 5, 10), novelty start", PTB),
        ],
        paper.LANGUAGE,
    ),
    "pfashion": Study(
        "Permuted Fashion-MNIST, shrunk to 14 by 14",
        [
            ("LSTM", FASHION.but(model="lstm")),
            ("LSTM, truncated at 14", FASHION.but(model="lstm-truncated")),
            ("SAB (14, 10, 14)", FASHION),
            ("Transformer", FASHION.but(model="transformer", hidden_size=32)),
        ],
    ),
}
