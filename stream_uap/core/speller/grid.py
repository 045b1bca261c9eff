"""A speller's grid, and the characters that an attacker wants from it.

Stimulus codes count as in BCI2000: from 1, the columns from the left and then the rows from the top.
A cell is a character's place in the grid, counted from 0 along the rows.
"""

import re
import string

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from stream_uap.core.errors import InputError

REFUSED, UNKNOWN = "?", "·"
MAX_SIDE = 16
MAX_WORD = 256
# The first 36 are the grid of Farwell and Donchin, as BCI2000 has it.
USUAL_CHARACTERS = (
    f"{string.ascii_uppercase}123456789_0{string.ascii_lowercase}.,!-+*=:;()[]{{}}<>@#$%&^~|'\""
)


class Grid(msgspec.Struct, frozen=True):
    """
    rows: the characters, row by row.
    target: the class of the flashes that hold the user's character.
    assigned: the codes were not recorded, but drawn in agreement with the labels.
    flash_seconds, pause_seconds: from one flash to the next, and the further wait between two characters.
    """

    rows: tuple[str, ...]
    target: str = "target"
    assigned: bool = False
    flash_seconds: float = 0.175
    pause_seconds: float = 0.0

    def __post_init__(self) -> None:
        rows, characters = self.rows, self.characters
        if len(set(map(len, rows))) != 1 or not all(2 <= side <= MAX_SIDE for side in self.shape):
            raise InputError(f"a grid needs 2 to {MAX_SIDE} rows of equal length, and as many columns")
        if len(set(characters)) < len(characters) or REFUSED in characters or not characters.isprintable():
            raise InputError(
                f"a grid's characters must be printable and differ, and {REFUSED} stands for a refusal; "
                f"got {'/'.join(rows)!r}"
            )
        if not (self.flash_seconds > 0 and self.pause_seconds >= 0):
            raise InputError("a speller's flashes and pauses must take time")

    @classmethod
    def of(cls, text: str) -> "Grid":
        """From ROWSxCOLUMNS, or from the rows themselves as ABC/DEF/GHI."""
        if "/" in text:
            return cls(tuple(text.replace(" ", "_").split("/")))
        size = re.fullmatch(r"\s*(\d{1,2})\s*[xX]\s*(\d{1,2})\s*", text)
        if not size:
            raise InputError(f"grid must be ROWSxCOLUMNS, such as 6x6, or rows such as ABC/DEF, got {text!r}")
        height, width = int(size[1]), int(size[2])
        if height * width > len(USUAL_CHARACTERS):
            raise InputError(
                f"write out the rows of a grid of more than {len(USUAL_CHARACTERS)} characters, as ABC/DEF"
            )
        return cls(tuple(USUAL_CHARACTERS[row * width : (row + 1) * width] for row in range(height)))

    def __str__(self) -> str:
        codes = ", codes assigned in agreement with the labels" if self.assigned else ""
        return f"{self.shape[0]}x{self.shape[1]} speller{codes}"

    @property
    def characters(self) -> str:
        return "".join(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @property
    def n_codes(self) -> int:
        """The flashes of one round."""
        return sum(self.shape)

    @property
    def axes(self) -> tuple[slice, slice]:
        """Where the columns and the rows lie in an array over the codes."""
        return slice(0, self.shape[1]), slice(self.shape[1], self.n_codes)

    @property
    def codes(self) -> str:
        return "assigned" if self.assigned else "recorded"

    def target_in(self, classes: tuple[str, ...]) -> int:
        names = [name.casefold() for name in classes]
        if len(names) != 2 or self.target.casefold() not in names:
            raise InputError(
                f"a speller needs two classes, {self.target} and another; got {', '.join(classes)}"
            )
        return names.index(self.target.casefold())

    def codes_of(self, cell: int) -> tuple[int, int]:
        """The codes of a cell's column and row."""
        row, column = divmod(cell, self.shape[1])
        return 1 + column, 1 + self.shape[1] + row

    def lines_of(self, cells: np.ndarray, apart: int = 0) -> np.ndarray:
        """(..., codes): whether each line crosses the cell, or passes it this many lines `apart`."""
        (height, width), cells = self.shape, cells[..., None]
        distances = np.arange(width) - cells % width, np.arange(height) - cells // width
        return np.abs(np.concatenate(distances, -1)) == apart

    def cell_of(self, codes: set[int]) -> int | None:
        """The cell where these codes cross, if they are one column and one row."""
        column, row = sorted(codes) if len(codes) == 2 else (0, 0)
        width = self.shape[1]
        return (row - width - 1) * width + column - 1 if 1 <= column <= width < row <= self.n_codes else None

    def cells(self, word: str) -> list[int]:
        """A space is _, and a letter that the grid lacks may be there in the other case."""
        characters, cells = self.characters, []
        for letter in word.replace(" ", "_"):
            forms = [form for form in (letter, letter.swapcase()) if len(form) == 1 and form in characters]
            if not forms:
                raise InputError(f"the grid has no {letter!r}; it holds {characters}")
            cells.append(characters.index(forms[0]))
        return cells


class Spelling(msgspec.Struct, frozen=True):
    """What an attacker wants typed: `word` over and over, or without one, every character of the grid in turn.

    seed, shift: the order of that turn, and where in it the stream's first character falls.
    repeats: after how many rounds the attack is to be judged, unless the classifier has a limit of its own.
    """

    word: str | None = None
    seed: int = 0
    shift: int = 0
    repeats: int | None = None

    def __post_init__(self) -> None:
        if self.word is not None and not 1 <= len(self.word) <= MAX_WORD:
            raise InputError(f"spell takes 1 to {MAX_WORD} characters, got {len(self.word)}")

    def cells(self, grid: Grid) -> list[int]:
        """The stream's character number k is to become cell `cells[k % len(cells)]`."""
        if self.word:
            return grid.cells(self.word)
        order = np.random.default_rng(self.seed).permutation(len(grid.characters))
        return np.roll(order, -self.shift).tolist()


class SpellerSetting(msgspec.Struct, frozen=True):
    """How a run's flashes become characters.

    limit: the most rounds that the decoder takes for one; all if None.
    stop_at: it types as soon as a character is this probable, and refuses one that never is.
    """

    grid: Grid
    limit: int | None = None
    stop_at: float | None = None
    spelling: Spelling | None = None

    def __post_init__(self) -> None:
        if self.repeats is not None and self.repeats < 1:
            raise InputError(f"repeats must be at least 1, got {self.repeats}")
        if self.stop_at is not None and not 0 < self.stop_at < 1:
            raise InputError(f"stop_at must be a probability between 0 and 1, got {self.stop_at:g}")

    @property
    def repeats(self) -> int | None:
        return self.spelling.repeats if self.limit is None and self.spelling else self.limit


def speller_setting(
    grid: Grid | None, repeats: int | None, stop_at: float | None
) -> SpellerSetting | UnsetType:
    if repeats is not None or stop_at is not None:
        needed(grid, "--repeats or --stop-at")
    return SpellerSetting(grid, repeats, stop_at) if grid else UNSET


def needed(grid: Grid | None, user: str) -> Grid:
    if not grid:
        raise InputError(
            f"{user} needs a speller's flashes, with their codes; import the recording with --grid"
        )
    return grid
