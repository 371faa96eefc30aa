"""The course as a static site, whose controls pick among views that were drawn when it was built."""

from itertools import count
from pathlib import Path

from plotly.offline import get_plotlyjs

from teachkit import lab, storage
from teachkit.plots import export
from teachkit.site import packs, pages, running
from teachkit.site.packs import SCRIPT

EARLIER = ".teachkit-earlier"  # the folder for files that were in the way of a new site's


def write(out: Path) -> Path:
    """Runs every lesson, writes the site, and returns its first page. If a lesson fails, `out` stays as it was."""
    out = out.expanduser().resolve()
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / SCRIPT).exists() and not export.ledger(out)):
        raise ValueError(f"{out} holds something other than a teachkit site: choose another folder")
    storage.sweep(out)
    with storage.scratch(out) as scratch:
        new = scratch / "new"
        notebooks = running.run_for_site(lab.lessons(), new / packs.FOLDER)
        pages.write(notebooks, scratch / "source", new)
        (new / SCRIPT).write_bytes(packs.packed(get_plotlyjs()))
        replace_site(out, new)
    return out / pages.FIRST_PAGE


def replace_site(out: Path, new: Path) -> None:
    """Moves the new site in. It deletes only files that are exactly as teachkit wrote them."""
    files = {path.relative_to(new).as_posix(): path for path in new.rglob("*") if path.is_file()}
    fresh = {name: [export.digest(path.read_bytes())] for name, path in files.items()}
    old = unlisted_packs(out) | export.ledger(out)
    ours = {name: old.get(name, []) + fresh.get(name, []) for name in old | fresh}
    export.save_ledger(out, ours)  # either may be there after a kill
    present = [name for name in ours if (out / name).is_file()]
    theirs = [name for name in present if export.digest((out / name).read_bytes()) not in ours[name]]

    aside = next(folder for number in count(1) if not (folder := out / EARLIER / str(number)).exists())
    for name, path in files.items():
        if name in theirs:
            move(out / name, aside / name)
        move(path, out / name)
    for name in set(present) - set(theirs) - set(files):
        (out / name).unlink()
    export.save_ledger(out, fresh)
    if aside.exists():
        print(f"Some files were in the way, and may hold your own changes. They are now in {aside}.")


def unlisted_packs(out: Path) -> dict[str, list[str]]:
    """Sites used to keep no ledger. Their packs are known by how they begin."""
    scripts = {path: path.read_bytes() for path in (*out.glob(f"{packs.FOLDER}/*.js"), *out.glob(SCRIPT))}
    found = {path: script for path, script in scripts.items() if script.startswith(packs.OPENING)}
    return {path.relative_to(out).as_posix(): [export.digest(script)] for path, script in found.items()}


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
