"""Writes pictures as PNGs, for their author to look at."""

from pathlib import Path

import plotly.graph_objects as go

from teachkit.explorers import Explorer
from teachkit.plots import Picture, export
from teachkit.plots.arrange import arrange, for_a_phone


def look(folder: str, phone: bool = False, dark: bool = False, **views: Explorer | Picture) -> None:
    """Writes NAME.png for each named explorer or picture. Plotly checks every property, which a page does not."""
    figures = {}
    for name, view in views.items():
        picture = view.drawn if isinstance(view, Explorer) else view
        if picture is None:
            raise ValueError(f"{name} shows an error: {view.error}") from view.error
        figures[name] = arrange(picture)
        if phone:
            figures[f"{name}-phone"] = go.Figure(for_a_phone(picture))
        if dark:
            figures[f"{name}-dark"] = arrange(picture, dark=True)
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = {Path(folder, f"{name}.png"): go.Figure(figure.to_dict()) for name, figure in figures.items()}
    for path, image in export.render(files, pixels=None).items():
        path.write_bytes(image)
        print(path)
