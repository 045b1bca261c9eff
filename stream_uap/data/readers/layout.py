"""How a text table is laid out, and its rows in blocks. What cannot be read safely is refused by line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from stream_uap.core.errors import InputError
from stream_uap.data.readers.source import kind_of, numbered, unit_of

HEAD_LINES = 400
BLOCK_CHARACTERS = 2**21
COMMENTS = ("#", "%", "//")
EMPTY = ("", "nan", "NaN", "NAN", "n/a", "N/A", "NA", "#N/A", "null", "NULL", "-")

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+|inf)(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?")
_SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_NOTHING = ' \t\r\n,;|"-'


@dataclass(frozen=True)
class Layout:
    """
    names: the header's cells, or None if there is no header. units: the row of units below it, if any.
    numeric, worded: the columns that begin with numbers, and with text; the others begin empty.
    first: how many lines precede the rows, and `preamble` is those.
    """

    path: Path
    separator: str
    decimal: str
    width: int
    names: list[str] | None
    units: list[str]
    numeric: list[int]
    worded: list[int]
    first: int
    preamble: str

    def titles(self) -> list[str]:
        return self.names or numbered(self.width)

    def blocks(self, hollow: list[int] | None = None) -> Iterator[pd.DataFrame]:
        """Columns by number and rows by line number. `hollow` collects the lines of separators alone."""
        with self.path.open(encoding="utf-8-sig") as file:
            done = sum(1 for _ in islice(file, self.first))
            while lines := file.readlines(BLOCK_CHARACTERS):
                kept = {
                    number: line
                    for number, line in enumerate(lines, done + 1)
                    if line[0].isdigit() or _is_row(line)
                }
                if hollow is not None and len(kept) < len(lines):
                    numbered_lines = enumerate(lines, done + 1)
                    hollow += [
                        at for at, line in numbered_lines if line.strip("\n ") and not line.strip(_NOTHING)
                    ]
                done += len(lines)
                if done in kept and not lines[-1].endswith("\n") and self._is_short(lines[-1]):
                    del kept[done]  # the recorder was stopped in mid-line
                if kept:
                    yield self._parsed(kept)

    def _is_short(self, line: str) -> bool:
        cells = len(line.split()) if self.separator == " " else line.count(self.separator) + 1
        return cells <= max(self.numeric, default=0)

    def _parsed(self, lines: dict[int, str]) -> pd.DataFrame:
        for number, line in lines.items():
            cells = len(line.split()) if self.separator == " " else line.count(self.separator) + 1
            if cells != self.width and (
                self._is_short(line) or any(_cells(line, self.separator)[self.width :])
            ):
                raise InputError(
                    f"{self.path}, line {number}: expected {self.width} cells, got {line.strip()[:60]!r}; "
                    "mend or remove the line"
                )
        columns = range(self.width)
        header = self.separator.join(map(str, columns)) + "\n"
        frame = pd.read_csv(
            io.BytesIO((header + "".join(lines.values())).encode()),
            sep=r"\s+" if self.separator == " " else self.separator,
            decimal=self.decimal,
            usecols=columns,
            index_col=False,
            dtype={str(column): object for column in columns if column not in self.numeric},
            skipinitialspace=True,
            keep_default_na=False,
            na_values=EMPTY,
            low_memory=False,
        )
        if len(frame) != len(lines):
            raise InputError(f"{self.path} has a quoted cell that spans lines; keep each row on one line")
        frame.columns, frame.index = columns, list(lines)
        return frame

    def numbers(self, cells: pd.Series) -> np.ndarray:
        """A column as floats. A cell that is no number is refused, never skipped."""
        if cells.dtype.kind in "fiu":
            return cells.to_numpy(float)
        text = cells.fillna("").astype(str).str.strip().str.replace("\N{MINUS SIGN}", "-")
        swapped = text.str.translate(str.maketrans(",.", ".,")) if self.decimal == "," else text
        values = pd.to_numeric(swapped, errors="coerce").to_numpy(float)
        wrong = np.flatnonzero(np.isnan(values) & ~text.isin(EMPTY).to_numpy())
        if len(wrong):
            raise InputError(
                f"{self.path}, line {cells.index[wrong[0]]}: {text.iloc[wrong[0]][:40]!r} in the column "
                f"{self.titles()[cells.name]} is not a number like 1234{self.decimal}5; mend the cell"
            )
        return values


def _is_row(line: str) -> bool:
    text = line.lstrip(_NOTHING)
    return bool(text) and (not text.startswith(COMMENTS) or bool(_SHEET_ERROR.match(text)))


def _cells(line: str, separator: str) -> list[str]:
    cells = next(
        csv.reader([line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True),
        [],
    )
    return [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in cells]


def _is_word(cell: str) -> bool:
    return cell not in EMPTY and not _NUMBER.fullmatch(cell)


def _separator(body: list[str]) -> str:
    """The comma comes late, because it may be the decimal mark; spaces separate only numbers."""
    for separator in "\t;|,":
        if sum(len(_cells(line, separator)) > 1 for line in body) > len(body) / 2:
            return separator
    spaced = [line.split() for line in body]
    return " " if all(len(cells) > 1 and not _is_word(cells[0]) for cells in spaced) else "\t"


def layout_of(path: Path) -> Layout:
    """Titles and headers come first, so the later of the opening lines show what a row looks like."""
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, HEAD_LINES))
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    filled = [number for number, line in enumerate(lines) if _is_row(line)]
    if not filled:
        raise InputError(f"{path} holds no rows")
    late = filled[len(filled) // 2 :]
    separator = _separator([lines[number] for number in late])
    rows = {number: _cells(lines[number], separator) for number in filled}
    width = Counter(len(rows[number]) for number in late).most_common(1)[0][0]
    body = [[*rows[number], *[""] * width][:width] for number in late]
    numeric, worded = [], []
    for column, cells in enumerate(zip(*body, strict=True)):
        # A number with grouped digits counts, so that it is refused and not passed over as text.
        numbers = sum(bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell)) for cell in cells)
        words = sum(cell not in EMPTY for cell in cells) - numbers
        if numbers > max(words, len(body) / 10):
            numeric.append(column)
        elif words:
            worded.append(column)

    first, names, units = _header(rows, numeric, width)
    if first and not names:
        commented = _cells(lines[first - 1].lstrip("#%/ "), separator)  # as numpy.savetxt writes a header
        names = commented if len(commented) == width > 1 and all(map(_is_word, commented)) else None
    if names and any(cell for cells in body for cell in cells[len(names) :]):
        raise InputError(
            f"{path} has {len(names)} names above rows of {width} cells; if the commas are decimal marks, "
            "separate the cells with semicolons"
        )
    decimal = _decimal(path, [row[column] for row in body for column in numeric], separator)
    width, preamble = len(names) if names else width, "".join(lines[:first])
    return Layout(path, separator, decimal, width, names, units, numeric, worded, first, preamble)


def _header(
    rows: dict[int, list[str]], numeric: list[int], width: int
) -> tuple[int, list[str] | None, list[str]]:
    """The first line of data, and the names and units above it. A header has words for numbers."""
    above: list[int] = []
    first = min(rows)
    for number, cells in rows.items():
        own = [cells[column] for column in numeric if column < len(cells)]
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in own)
        words = [
            cell
            for cell in own
            if _is_word(cell) and not cell.startswith("#") and not _GROUPED.fullmatch(cell)
        ]
        named = any(kind_of(word) != "eeg" for word in words)  # as in "time,1,2,3"
        if (
            _counts_up(cells)
            or named
            or (words and (not numbers or len(cells) < width or (not above and 2 * numbers < len(numeric))))
        ):
            above.append(number)
        elif 2 * numbers >= len(numeric) and len(cells) > max(numeric, default=0):
            first = number
            break
    if not above:
        return first, None, []
    first, units = above[-1] + 1, []
    if (
        len(above) > 1
        and sum(cell == "-" or bool(unit_of(cell)) for cell in rows[above[-1]]) > len(numeric) / 3
    ):
        units = rows[above.pop()]
    # A title fills one cell, a header more.
    headers = (rows[number] for number in reversed(above) if sum(map(bool, rows[number])) > min(1, width - 1))
    return first, next(headers, None), units


def _counts_up(cells: list[str]) -> bool:
    """The header that pandas gives to columns without names."""
    numbers = [cell for cell in cells if cell]
    return len(numbers) > 3 and numbers == list(map(str, range(len(numbers))))


def _decimal(path: Path, cells: list[str], separator: str) -> str:
    commas = [cell for cell in cells if "," in cell]
    if len(commas) <= sum("." in cell for cell in cells):
        return "."
    if separator != ";" and all(map(_THOUSANDS.fullmatch, commas)):
        raise InputError(
            f"{path}: the comma in {commas[0]!r} may be a decimal mark or group thousands; "
            "save the numbers with a decimal point and no grouping"
        )
    return ","
