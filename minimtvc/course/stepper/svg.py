"""The few shapes that the stepper's picture is made of."""

import base64
import io
import math
from html import escape

import numpy as np
from matplotlib.image import imsave

from minimtvc.backend import Array

INK, FAINT, FORWARD, BACKWARD = "#24292f", "#d0d7de", "#57606a", "#d9600a"


def text(
    x: float, y: float, words: str, colour: str = INK, anchor: str = "middle", size: int = 13
) -> str:
    return (
        f'<text x="{x}" y="{y}" fill="{colour}" text-anchor="{anchor}" font-size="{size}">'
        f"{escape(words)}</text>"
    )


def box(x: float, y: float, width: float, height: float, colour: str, stroke: float = 1) -> str:
    return (
        f'<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="3" fill="none" '
        f'stroke="{colour}" stroke-width="{stroke}"/>'
    )


def arrow(x1: float, y1: float, x2: float, y2: float, colour: str, stroke: float = 1.3) -> str:
    length, angle = math.hypot(x2 - x1, y2 - y1), math.degrees(math.atan2(y2 - y1, x2 - x1))
    wing, neck = 3 + stroke / 2, length - 7
    return (
        f'<g transform="translate({x1} {y1}) rotate({angle:.0f})" fill="{colour}">'
        f'<path d="M0 0H{neck:.1f}" stroke="{colour}" stroke-width="{stroke:.1f}"/>'
        f'<path d="M{neck:.1f} {-wing:.1f}L{length:.1f} 0L{neck:.1f} {wing:.1f}z"/></g>'
    )


def heat(x: float, y: float, width: float, height: float, values: Array, limit: float) -> str:
    """An array as colours: red below 0, white at 0, blue above, and darkest at the limit."""
    png = io.BytesIO()
    scaled = np.atleast_2d(values) / (limit or 1)
    imsave(png, scaled, cmap="RdBu", vmin=-1.15, vmax=1.15, format="png", metadata={"Software": ""})
    return (
        f'<image x="{x}" y="{y}" width="{width}" height="{height}" preserveAspectRatio="none" '
        'style="image-rendering:pixelated" '
        f'href="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"/>'
    )


def picture(width: float, height: float, label: str, shapes: list[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{escape(label)}" '
        f'viewBox="0 0 {width} {height}" width="{width}" height="{height}" '
        'font-family="sans-serif">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(shapes)}</svg>'
    )
