"""The slides' claims beside our records. Each verdict comes from a rule on those records, written next to it.

Where a measure has only a dozen trials, a difference has to pass 20 points.
"""

from collections.abc import Iterable
from typing import NamedTuple

from teachkit.experiments.markdown import markdown

REPRODUCED, REDUCED, DIFFERS, UNTRIED = "reproduced", "reproduced at reduced scale", "differs", "not attempted"


class Claim(NamedTuple):
    slide: int
    claim: str
    reported: str
    measured: str = ""
    holds: bool | None = None
    same_task: bool = False

    @property
    def verdict(self) -> str:
        if self.holds is None:
            return UNTRIED
        return (REPRODUCED if self.same_task else REDUCED) if self.holds else DIFFERS


def table(claims: Iterable[Claim]) -> str:
    header = ["slide", "claim", "reported by the paper", "measured here", "verdict"]
    return markdown(header, [[*claim[:4], claim.verdict] for claim in claims])
