"""Every slide figure by name."""

from teachkit.figures import sab, sas

SLIDES = dict(sorted((sab.SLIDES | sas.SLIDES).items()))


def listing() -> str:
    """A line for each slide figure, and for each explorer."""
    from teachkit.explorers import EXPLORERS

    lines = [f"{'figure':25}{'--source':19}{'--run':29}--set"]
    for name, slide in SLIDES.items():
        settings = " ".join(f"{setting}={value}" for setting, value in slide.defaults.items())
        lines.append(f"{name:25}{', '.join(slide.sources):19}{slide.kind:29}{settings}".rstrip())
    return "\n".join([*lines, *(f"explorer/{name}" for name in EXPLORERS)])


def expand(name: str) -> list[str]:
    """The slide figures that a name stands for. It is that of a figure or a paper, or "all"."""
    found = [each for each in SLIDES if name in ("all", each, *each.split("/"))]
    if not found:
        raise ValueError(f"there is no slide figure {name!r}: `teachkit figures` lists them")
    return found
