"""How a text table is laid out, and its rows in blocks. What cannot be read safely is refused by line."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from stream_uap.core.errors import InputError
from stream_uap.data.channels import named_kind, numbered
from stream_uap.data.units import unit_of

HEAD_LINES = 400
BLOCK_CHARACTERS = 2**20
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
    grows: from some line on, the rows have a last cell that the header lacks, as muse-lsl's marker.
    newline: for `open`. Translating Windows' line ends would take a tenth of the time, so they are left.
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
    grows: bool
    newline: str | None

    def titles(self) -> list[str]:
        return self.names or numbered(self.width)

    def blocks(self) -> Iterator[bytes]:
        """The rows' text in blocks of whole lines."""
        with self.path.open(encoding="utf-8-sig", newline=self.newline) as file:
            list(islice(file, self.first))
            while text := file.read(BLOCK_CHARACTERS) + file.readline():
                yield text.encode()

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        return self.rows_of(1 + self.first, b"".join(self.blocks()), [])

    def rows_of(self, first: int, block: bytes, hollow: list[int]) -> Iterator[tuple[int, list[str]]]:
        """A block's rows with their line numbers. `hollow` collects those of separators alone between rows."""
        lines, waiting, grown = block.decode().replace("\r\n", "\n").split("\n"), [], 0
        for number, line in enumerate(lines, first):
            if not _is_row(line):
                waiting += [number] if line.strip(" ") and not line.strip(_NOTHING) else []
                continue
            cells = _cells(line, self.separator)
            short = len(cells) <= max(self.numeric, default=0)
            if short and number == first + len(lines) - 1:
                return  # the recorder was stopped in mid-line
            if self.grows and len(cells) == self.width:
                grown = grown or number
            elif short or grown or any(cells[self.width :]):
                number = grown or number
                raise InputError(
                    f"{self.path}, line {number}: expected {self.width - self.grows} cells, "
                    f"got {lines[number - first].strip()[:60]!r}; mend or remove the line"
                )
            hollow += waiting
            waiting = []
            yield number, (cells + [""] * self.width)[: self.width]

    def pointed(self, cell: str) -> str:
        return cell.replace(",", ".") if self.decimal == "," and _NUMBER.fullmatch(cell) else cell

    def number(self, cell: str, line: int, column: int) -> float:
        """A cell that is no number is refused, never skipped."""
        if cell in EMPTY:
            return math.nan
        if not _NUMBER.fullmatch(cell) or {".": ",", ",": "."}[self.decimal] in cell:
            raise InputError(
                f"{self.path}, line {line}: {cell[:40]!r} in the column {self.titles()[column]} is not a number "
                f"like 1234{self.decimal}5; mend the cell"
            )
        return float(self.pointed(cell))


def _is_row(line: str) -> bool:
    text = line.lstrip(_NOTHING)
    return bool(text) and (not text.startswith(COMMENTS) or bool(_SHEET_ERROR.match(text)))


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\N{MINUS SIGN}", "-")
    if '"' not in line:
        return line.split() if separator == " " else list(map(str.strip, line.split(separator)))
    cells = csv.reader(
        [line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True
    )
    return list(map(str.strip, next(cells)))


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
        lines, newline = list(islice(file, HEAD_LINES)), "\n" if file.newlines == "\r\n" else None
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
    if names and len(names) == width - 1 and _counts_on([cells[0] for cells in body]) and "" not in names:
        names = ["", *names]  # R gives its row numbers no title
    last = [cell for cell in _cells(_last_line(path), separator)[len(names or ()) :] if cell]
    grows = bool(names and len(last) == 1 and names[-1] and len(rows.get(first, names)) == len(names))
    if names and grows:
        numeric, names = [column for column in numeric if column < len(names)], [*names, "Added marker"]
    if names and any(cell for cells in body for cell in cells[len(names) :]):
        raise InputError(
            f"{path} has {len(names)} names above rows of {width} cells; if the commas are decimal marks, "
            "separate the cells with semicolons"
        )
    decimal = _decimal(path, [row[column] for row in body for column in numeric], separator)
    width, preamble = len(names) if names else width, "".join(lines[:first])
    return Layout(
        path, separator, decimal, width, names, units, numeric, worded, first, preamble, grows, newline
    )


def _last_line(path: Path) -> str:
    """The last that is whole."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**16))
        return file.read().decode(errors="replace").rpartition("\n")[0].rstrip().rpartition("\n")[2]


def _header(
    rows: dict[int, list[str]], numeric: list[int], width: int
) -> tuple[int, list[str] | None, list[str]]:
    """The first line of data, and the names and units above it. A header has words for numbers."""
    above: list[int] = []
    first = min(rows)
    for number, cells in rows.items():
        own = [cells[column] for column in numeric if column < len(cells)]
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in own)
        words = [cell for cell in filter(_is_word, own) if not (cell[0] == "#" or _GROUPED.fullmatch(cell))]
        named = any(named_kind(word) not in (None, "eeg") for word in words)  # as in "time,1,2,3"
        # pandas numbers the columns that have no names, and gives its index none.
        indexed = not cells[0] and not above and rows.get(number + 1, [""])[0] == "0"
        numbered_on = len(cells) > 3 and cells[0] == "0" and _counts_on(cells)
        worded = words and (not numbers or len(cells) < width or (not above and 2 * numbers < len(numeric)))
        if numbered_on or indexed or named or worded:
            above.append(number)
        elif 2 * numbers >= len(numeric) and len(cells) > max(numeric, default=0):
            first = number
            break
    if not above:
        return first, None, []
    first, units = above[-1] + 1, []
    n_units = sum(cell == "-" or bool(unit_of(cell)) for cell in rows[above[-1]])
    if len(above) > 1 and n_units > len(numeric) / 3:
        units = rows[above.pop()]
    # A title fills one cell, a header more.
    headers = (rows[number] for number in reversed(above) if sum(map(bool, rows[number])) > min(1, width - 1))
    return first, next(headers, None), units


def _counts_on(cells: list[str]) -> bool:
    return cells[0].isdecimal() and cells == [str(int(cells[0]) + step) for step in range(len(cells))]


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
