"""Any finished figure in colours for a dark page. Hues stay, and lightness is turned upside down."""

import re
from functools import cache
from typing import Any

import numpy as np
import plotly.graph_objects as go
from PIL import ImageColor

from teachkit.plots import theme

# Björn Ottosson's Oklab, in which equal steps of lightness look equal
CONES_FROM_RGB = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ]
)
OKLAB_FROM_CONES = np.array(
    [
        [0.2104542553, 0.7936177850, -0.0040720468],
        [1.9779984951, -2.4285922050, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.8086757660],
    ]
)
GAMMA = 2.2
# The lightness of a colour on a white page, and on a dark one. Pale colours need wider steps there to be seen.
LIGHTNESS = {0.0: 1.0, 0.3: 0.93, 0.47: 0.71, 0.55: 0.69, 0.85: 0.45, 0.96: 0.3, 1.0: 0.2}
VIVID = 0.1  # the chroma from which a colour is known by its name, such as gold or red, and must keep it
VIVID_LIGHTNESS = 0.67  # the least that such a colour gets
HIGHLIGHT = 0.88  # a colour as light as this stands behind text, however vivid it is


@cache
def dark_colour(colour: str) -> str:
    """A CSS colour's counterpart on a dark page."""
    if colour == theme.CLEAR:
        return colour
    translucent = re.fullmatch(r"rgba\((.*),(.*)\)", colour)
    rgb = np.array(ImageColor.getrgb(f"rgb({translucent[1]})" if translucent else colour)[:3]) / 255
    lightness, *hue = OKLAB_FROM_CONES @ np.cbrt(CONES_FROM_RGB @ rgb**GAMMA)
    if np.hypot(*hue) >= VIVID and lightness < HIGHLIGHT:
        lightness = max(lightness, VIVID_LIGHTNESS)
    else:
        lightness = np.interp(lightness, list(LIGHTNESS), list(LIGHTNESS.values()))
    cones = np.linalg.solve(OKLAB_FROM_CONES, [lightness, *hue]) ** 3
    red, green, blue = (round(255 * each) for each in np.linalg.solve(CONES_FROM_RGB, cones).clip(0, 1) ** (1 / GAMMA))
    return f"rgba({red},{green},{blue},{translucent[2]})" if translucent else f"#{red:02x}{green:02x}{blue:02x}"


def darkened(figure: go.Figure) -> go.Figure:
    """A copy for a dark page."""
    copy = go.Figure(figure)
    copy.layout.template.layout.annotationdefaults.arrowcolor = theme.INK  # plotly's own default is a dark grey
    return go.Figure(recoloured(copy.to_dict()))


def recoloured(part: Any, key: str = "") -> Any:
    """A part of a figure with each colour replaced. `key` is the name of the property that holds it."""
    if isinstance(part, dict):
        if part.get("name") == theme.KEEPS_ITS_COLOURS:
            return part
        return {name: recoloured(value, name) for name, value in part.items()}
    if isinstance(part, list | tuple):
        return [recoloured(each, key) for each in part]
    if isinstance(part, str) and key.endswith(("color", "colorscale")):
        return dark_colour(part)
    if isinstance(part, str) and key == "text":
        return re.sub(r'(?<=<span style="color: )[^"]+', lambda colour: dark_colour(colour[0]), part)
    return part
