"""The dashboard's table: a row for each defence."""

from collections.abc import Iterable
from typing import NamedTuple

from rich.text import Text

from stream_uap.core.score import DefenceScore, StreamScore
from stream_uap.live.transport.messages import Score
from stream_uap.ui.dashboard.glyphs import gauge
from stream_uap.ui.dashboard.panels import ADDED, CLEAN, FAINT, JAMMED, cell, colours
from stream_uap.ui.text import interval, percent, plain

WIDE = 120


class _Column(NamedTuple):
    heading: Text
    cells: list[Text]

    @property
    def width(self) -> int:
        return max(text.cell_len for text in (self.heading, *self.cells))


def _column(heading: str, colour: str, values: Iterable[str], style: str = "") -> _Column:
    return _Column(Text(heading, colour), [Text(value, style) for value in values])


def _rates(heading: str, colour: str, rates: Iterable[float | None]) -> _Column:
    """As wide as 100.0%, so that the table stands still."""
    return _column(heading, colour, (percent(rate).rjust(6) for rate in rates))


def _stream_columns(streams: list[StreamScore], heading: str, colour: str, *, wide: bool) -> list[_Column]:
    """Balanced accuracy leads: with rare targets, plain accuracy praises a classifier that finds none."""
    columns = [_rates(heading, colour, (stream["balanced_accuracy"] for stream in streams))]
    if wide:
        columns.append(_rates("accuracy", colour, (stream["accuracy"] for stream in streams)))
    columns.append(_rates("rejected" if wide else "rej", colour, (stream["rejected"] for stream in streams)))
    for text, stream in zip(columns[-1].cells, streams, strict=True):
        # A low ASR bought by rejecting most trials must not look like a win.
        if (stream["rejected"] or 0) > 0.5:
            text.stylize(f"bold {ADDED}")
    return columns


def _attack_columns(score: Score, rows: list[DefenceScore], *, wide: bool) -> list[_Column]:
    """An ASR never stands without its n, its interval and the reject rates."""
    columns = [
        _rates("ASR", FAINT, (row["asr"] for row in rows)),
        _column("95% CI", FAINT, (interval(row["asr_interval"]) for row in rows), FAINT),
        _column("  n", FAINT, (str(row["n"]) for row in rows), FAINT),
    ]
    for text, colour in zip(columns[0].cells, colours(score).values(), strict=True):
        text.stylize(f"bold {colour}")
    if score.summary["target"]:
        columns.append(_rates("target", FAINT, (row["target_rate"] for row in rows)))
    columns += _stream_columns([row["clean"] for row in rows], "clean bal", CLEAN, wide=wide)
    return columns + _stream_columns([row["attacked"] for row in rows], "jammed bal", JAMMED, wide=wide)


def _decoding_columns(score: Score, rows: list[DefenceScore]) -> list[_Column]:
    streams = [row["clean"] for row in rows]
    columns = _stream_columns(streams, "balanced", CLEAN, wide=True)
    if streams[0]["accuracy"] is None:  # no labels
        columns = columns[-1:]
    columns.append(_column("accepted", CLEAN, (str(sum(stream["predictions"])) for stream in streams)))
    if score.alarm is not None:
        columns.append(_rates("under alarm", CLEAN, (stream.get("alarm") for stream in streams)))
    return columns


def defence_table(score: Score, width: int) -> list[Text]:
    """Each row's gauge is its ASR, or without a jammer its balanced accuracy."""
    defences = score.summary["defences"]
    rows = list(defences.values())
    if score.attacked:
        columns, shares = _attack_columns(score, rows, wide=width >= WIDE), [row["asr"] for row in rows]
    else:
        columns, shares = _decoding_columns(score, rows), [row["clean"]["balanced_accuracy"] for row in rows]
    sizes = [column.width for column in columns]
    named = max(7, *map(len, defences)) + 1
    space = min(3, max(1, (width - 2 - named - sum(sizes) - 10) // len(sizes)))
    left = width - 2 - sum(sizes) - space * len(sizes)
    named = max(4, min(named, left))
    has_gauge = left - named >= 4 and (score.attacked or shares[0] is not None)
    bar = left - named if has_gauge else 0

    def line(name: Text, drawn: Text, cells: Iterable[Text]) -> Text:
        aligned = (cell(text, size + space, align="right") for text, size in zip(cells, sizes, strict=True))
        return Text.assemble(" ", cell(name, named), cell(drawn, bar), *aligned)

    lines = [line(Text("defence", FAINT), Text(), (column.heading for column in columns))]
    for at, (name, colour) in enumerate(colours(score).items()):
        drawn = gauge(shares[at] or 0, bar, colour)
        lines.append(
            line(Text(plain(name), f"bold {colour}"), drawn, (column.cells[at] for column in columns))
        )
    return lines
