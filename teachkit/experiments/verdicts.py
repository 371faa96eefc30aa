"""The one rule that turns our measurements into a verdict on a paper's claim.

A claim is reduced to a margin that is positive when the claim is true, such as SAB's accuracy less the LSTM's.
The margin has a 95% interval over seeds or test documents. The verdict says where that interval lies.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from teachkit.experiments.markdown import markdown
from teachkit.experiments.paired import Estimate


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    REDUCED_SCALE = "reproduced at reduced scale"
    DIFFERS = "differs"
    TOO_FEW = "too few runs to tell"
    NOT_TESTED = "not tested at this scale"
    CONTRADICTED = "contradicted by the paper's own table"


def judge(margin: Estimate, same_task: bool = False) -> Verdict:
    """The verdict on a claim that we tested. `same_task` says that the task and the measure are the paper's."""
    if margin.interval is None:
        return Verdict.TOO_FEW
    low, high = margin.interval
    if low > 0:
        return Verdict.REPRODUCED if same_task else Verdict.REDUCED_SCALE
    if high < 0:
        return Verdict.DIFFERS
    return Verdict.TOO_FEW


@dataclass(frozen=True)
class Claim:
    slide: int
    claim: str
    reported: str  # the paper's numbers, formatted from `teachkit.papers`
    verdict: Verdict
    measured: str = ""
    setting: str = ""  # our model, data and number of seeds


def table(claims: Iterable[Claim]) -> str:
    header = ["slide", "claim", "reported by the paper", "measured", "our setting and seeds", "verdict"]
    rows = [[each.slide, each.claim, each.reported, each.measured, each.setting, each.verdict] for each in claims]
    return markdown(header, rows)
