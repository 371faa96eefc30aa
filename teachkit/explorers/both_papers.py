"""The explorer that sets the two papers side by side."""

from teachkit.explorers.explorer import Explorer, registered, slider
from teachkit.plots.both_papers import both_papers_picture


@registered
def both_papers() -> Explorer:
    """What SAB and SAS each read and train, given the same scores."""
    levels = [tenths / 10 for tenths in range(6, 37, 2)]
    controls = {"score_3": slider("the third score", levels, 2.0), "k": slider("pieces read", range(1, 5), 2)}
    return Explorer(both_papers_picture, controls)
