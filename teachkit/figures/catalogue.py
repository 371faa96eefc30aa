"""Every slide figure by name."""

from teachkit.figures import decode, sab, sas

SLIDES = dict(sorted((sab.SLIDES | sas.SLIDES | decode.SLIDES).items()))


def listing() -> str:
    """A line for each slide figure, with its settings, and for each explorer."""
    from teachkit.explorers import EXPLORERS

    lines = []
    for name, slide in SLIDES.items():
        settings = " ".join(f"{setting}={value}" for setting, value in slide.defaults.items())
        lines.append(f"{name:26} {settings}".rstrip())
    return "\n".join([*lines, *(f"explorer/{name}" for name in EXPLORERS)])
