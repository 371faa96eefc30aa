"""Decides where the slide figures of a LaTeX deck are written."""

from pathlib import Path

from teachkit.figures.catalogue import SLIDES
from teachkit.figures.latex import Document, Picture
from teachkit.plots import export


def places_in(deck: Path, formats: list[str] | None, force: bool) -> dict[Path, str]:
    """The name of the slide figure for each file. Without `formats`, each file is the one that the deck reads."""
    document = Document(deck)
    for command in dict.fromkeys(document.unresolved):
        print(f"Could not follow, and left as it is: {command}")

    names = {}
    others = []
    for picture in document.pictures:
        home = home_of(picture)
        name = slide_name(home)
        if name is None or (picture.reference.suffix or ".pdf")[1:] not in export.FORMATS:
            others.append(picture.reference)
            continue
        own_format = home.suffix[1:] if home.suffix[1:] in export.FORMATS else SLIDES[name].suffix
        for suffix in formats or [own_format]:
            path = home.with_suffix(f".{suffix}")
            if not force:
                refuse_to_hide(picture, path)
            names[path] = name

    for reference in dict.fromkeys(others):
        print(f"Not one of teachkit's figures, and left as it is: {reference}")
    if not names:
        raise ValueError(f"{deck} includes none of teachkit's figures: `teachkit figures` lists them")
    return names


def home_of(picture: Picture) -> Path:
    """The file that the deck shows now. A new file with a bare name goes to the first folder of `\\graphicspath`."""
    deck_folder, *graphics_folders = picture.folders
    is_bare = picture.reference.parent == Path()
    folder = graphics_folders[0] if graphics_folders and is_bare else deck_folder
    return picture.shown() or folder / picture.reference


def slide_name(path: Path) -> str | None:
    """The slide figure that a file is named after. Its folder decides between the two papers' figures of one name."""
    alike = [name for name in SLIDES if name.endswith(f"/{path.stem}")]
    name = alike[0] if len(alike) == 1 else f"{path.parent.name}/{path.stem}"
    return name if name in SLIDES else None


def refuse_to_hide(picture: Picture, path: Path) -> None:
    """Refuses a new file that LaTeX would prefer to the user's own."""
    shown = picture.shown()
    candidates = picture.candidates()
    if shown and export.is_foreign(shown) and path in candidates[: candidates.index(shown)]:
        raise ValueError(f"{path} would hide {shown}, which teachkit did not write: move that file, or pass --force")
