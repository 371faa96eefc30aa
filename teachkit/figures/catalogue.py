"""Every slide figure by name."""

from teachkit.figures import decode, sab, sas

SLIDES = dict(sorted((sab.SLIDES | sas.SLIDES | decode.SLIDES).items()))


def listing() -> str:
    from teachkit.explorers import EXPLORERS

    lines = [
        f"{name:26} {' '.join(f'{k}={v}' for k, v in slide.defaults.items())}".rstrip()
        for name, slide in SLIDES.items()
    ]
    return "\n".join([*lines, *(f"explorer/{name}" for name in EXPLORERS)])
