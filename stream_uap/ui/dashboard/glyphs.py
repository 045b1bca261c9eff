"""Curves, pictures and bars out of terminal characters."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby

import numpy as np
from rich.style import Style
from rich.text import Text

BRAILLE = 0x2800
BRAILLE_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
EIGHTHS = " ▁▂▃▄▅▆▇█"
GREYS = 24  # the ramp that ends every 256-colour palette

Series = Sequence[float] | np.ndarray


def _dots(values: Series, low: float, high: float, width: int, height: int) -> np.ndarray:
    """A connected line on a grid of (height, width) dots, top row first."""
    across = np.interp(np.linspace(0, len(values) - 1, width), np.arange(len(values)), values)
    level = np.rint((high - np.clip(across, low, high)) / (high - low) * (height - 1))
    before = np.concatenate((level[:1], level[:-1]))
    before += np.sign(level - before)
    rows = np.arange(height)[:, None]
    return (rows >= np.minimum(level, before)) & (rows <= np.maximum(level, before))


def curves(
    series: Sequence[tuple[Series, str]], low: float, high: float, width: int, height: int
) -> list[Text]:
    """Coloured lines in braille. A cell has one colour, so where lines meet, the first one shows."""
    codes, colours = np.zeros((height, width), int), np.full((height, width), -1)
    for index, (values, _) in reversed(list(enumerate(series))):
        dots = _dots(values, low, high, 2 * width, 4 * height).reshape(height, 4, width, 2)
        cells = np.einsum("yaxb,ab->yx", dots, BRAILLE_BITS)
        codes[cells > 0], colours[cells > 0] = cells[cells > 0], index
    lines = []
    for row_codes, row_colours in zip(codes.tolist(), colours.tolist(), strict=True):
        text = "".join(chr(BRAILLE + code) if code else " " for code in row_codes)
        if len(series) == 1:
            lines.append(Text(text, series[0][1]))
            continue
        line, start = Text(text), 0
        for colour, run in groupby(row_colours):
            stop = start + len(list(run))
            if colour >= 0:
                line.stylize(series[colour][1], start, stop)
            start = stop
        lines.append(line)
    return lines


@cache
def _two_greys(top: int, bottom: int) -> Style:
    return Style(color=f"color({232 + top})", bgcolor=f"color({232 + bottom})")


def _resampler(before: int, after: int) -> np.ndarray:
    """The matrix that gives each new pixel the mean of the area it covers."""
    return np.repeat(np.eye(before), after, axis=0).reshape(after, before, before).mean(axis=1)


def picture(values: np.ndarray, width: int, height: int) -> list[Text]:
    """Brightness from 0 to 1, two pixels to a character."""
    pixels = _resampler(len(values), 2 * height) @ values @ _resampler(values.shape[1], width).T
    greys = np.rint(np.clip(pixels, 0, 1) * (GREYS - 1)).astype(int).tolist()
    return [
        Text.assemble(
            *(("▀" * len(list(run)), _two_greys(*pair)) for pair, run in groupby(zip(*rows, strict=True)))
        )
        for rows in zip(greys[::2], greys[1::2], strict=True)
    ]


def column(share: float, height: int) -> list[str]:
    """A vertical bar, top first. Anything above zero shows."""
    eighths = max(round(share * 8 * height), share > 0)
    return [EIGHTHS[min(8, max(0, eighths - 8 * row))] for row in reversed(range(height))]


def gauge(share: float, width: int, colour: str) -> Text:
    filled = round(min(1, max(0, share)) * width)
    return Text.assemble(("━" * filled, colour), ("─" * (width - filled), "grey30"))
