"""The course as a static site, whose controls pick among views that were drawn when it was built."""

from pathlib import Path

from teachkit import lab, storage
from teachkit.site import packs, pages, running
from teachkit.site.packs import SCRIPT


def write(out: Path) -> Path:
    """Runs every lesson, writes the site, and returns its first page. If a lesson fails, `out` stays as it was."""
    out = out.expanduser().resolve()
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / SCRIPT).exists()):
        raise ValueError(f"{out} holds something other than a teachkit site: choose another folder")
    storage.sweep(out)
    with storage.scratch(out) as scratch:
        new = scratch / "new"
        notebooks = running.run_for_site(lab.lessons(), new / packs.FOLDER)
        pages.write(notebooks, scratch / "source", new)
        packs.write_plotly(new / SCRIPT)
        replace_site(out, new, scratch)
    return out / pages.FIRST_PAGE


def replace_site(out: Path, new: Path, bin_folder: Path) -> None:
    """Moves the new site in. What else the folder holds, such as .git or a CNAME file, stays."""
    old_pages = [page for page in out.glob("*.html") if SCRIPT.encode() in page.read_bytes()]
    for page in old_pages:
        if not (new / page.name).exists():
            page.unlink()
    for entry in sorted(new.iterdir()):
        if (out / entry.name).is_dir():
            (out / entry.name).rename(bin_folder / entry.name)
        entry.replace(out / entry.name)
