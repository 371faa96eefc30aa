"""The one rule that turns our measurements into a verdict on a paper's claim.

A claim is reduced to a difference that is positive when the claim is true, such as SAB's accuracy less the LSTM's.
The difference has a 95% interval over seeds or test documents. The verdict says where that interval lies.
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
    NO_DIFFERENCE = "no difference"
    TOO_FEW = "too few runs to tell"
    MEASURED_ONCE = "measured once"  # a timing from one run on a GPU
    NOT_TESTED = "not tested at this scale"
    CONTRADICTED = "contradicted by the paper's own table"


def judge(difference: Estimate, same_task: bool = False, margin: float = 0) -> Verdict:
    """The verdict on a claim that we tested. `same_task` says that the task and the measure are the paper's."""
    if difference.interval is None:
        return Verdict.TOO_FEW
    low, high = difference.interval
    if -margin < low and high < margin:
        return Verdict.NO_DIFFERENCE
    if low > 0:
        return Verdict.REPRODUCED if same_task else Verdict.REDUCED_SCALE
    if high < 0:
        return Verdict.DIFFERS
    return Verdict.TOO_FEW


@dataclass(frozen=True)
class Difference:
    estimate: Estimate
    unit: str
    spec: str = "+.1f"
    margin: float = 0  # a difference smaller than this does not matter. It is fixed before the runs are made.

    def __str__(self) -> str:
        margin = f", margin ±{self.margin:g}" if self.margin else ""
        return f"{self.estimate.value:{self.spec}} {self.unit} ({self.estimate.span(self.spec)}){margin}"


@dataclass(frozen=True)
class Claim:
    slide: int
    claim: str
    reported: str  # the paper's numbers, formatted from `teachkit.papers`
    verdict: Verdict
    measured: str = ""
    setting: str = ""  # our model, data and number of seeds
    difference: Difference | None = None  # what decided the verdict
    headline: str = ""  # the claim in plain words, if it is on the scorecard


def tested(
    slide: int, claim: str, reported: str, measured: str, setting: str, difference: Difference, same_task: bool = False
) -> Claim:
    verdict = judge(difference.estimate, same_task, difference.margin)
    return Claim(slide, claim, reported, verdict, measured, setting, difference)


def table(claims: Iterable[Claim]) -> str:
    header = ["claim", "verdict", "reported by the paper", "measured", "difference (95% interval)", "our setting"]
    rows = [
        [each.claim, each.verdict, each.reported, each.measured, each.difference or "", each.setting, each.slide]
        for each in claims
    ]
    return markdown([*header, "slide"], rows)


def scorecard(claims: Iterable[Claim]) -> str:
    """The main claims, for a lesson."""
    rows = [[each.headline, each.reported, each.measured, each.verdict] for each in claims if each.headline]
    return markdown(["claim", "reported by the paper", "measured by us", "verdict"], rows)
