"""What an audit returns, and the signs in it that it may have missed a better attack."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NotRequired, TypedDict

from stream_uap.core.score import DefenceScore, Summary
from stream_uap.core.speller.score import SpellerScore
from stream_uap.experiments.floor import Floor

TIERS = ("template", "reactive", "per_input")
LIVE_TIERS = TIERS[:2]
BLACK_BOX = ("noise", "transfer", "query")
CLEAR_GAP = 0.1  # of balanced accuracy; smaller ones are within the noise of a few dozen trials


class Worst(TypedDict):
    tier: str
    attacker: str
    schedule: str
    tap: str
    threat: str


class Cell(Worst):
    """One defence under one attack: the validation figure that ranks it, and its score on the test split."""

    defence: str
    validation: float
    score: DefenceScore


class Tier(TypedDict):
    """Each defence under its worst attack of one kind. `intervals` are those of the balanced accuracy.

    lowest: the least that any of these attacks left on the test split.
    """

    defences: dict[str, DefenceScore]
    worst: dict[str, Worst]
    intervals: dict[str, list[float]]
    lowest: dict[str, float]


class SpellerCell(TypedDict):
    """One defence of a speller under one attacker who hears the codes, and perhaps `decodes` the user too."""

    defence: str
    attacker: str
    decodes: bool
    threat: str
    score: SpellerScore


class Audit(Summary):
    """`defences`, `worst` and `intervals` are the worst that a live jammer can do. docs/audit.md defines the keys."""

    xi: float
    worst: dict[str, Worst]
    intervals: dict[str, list[float]]
    lowest: dict[str, float]
    tiers: dict[str, Tier]
    clean_cost: dict[str, float]
    grid: list[Cell]
    speller_grid: NotRequired[list[SpellerCell]]
    proven: NotRequired[dict[str, Floor]]


def worst_of(cells: Iterable[Cell]) -> Cell:
    """Validation data chooses each tier's attack. The worst of those leads, so that no tier shows more harm."""
    ranked = sorted(cells, key=lambda cell: cell["validation"])
    firsts = (next((cell for cell in ranked if cell["tier"] == tier), None) for tier in TIERS)
    return min(filter(None, firsts), key=left_by)


def left_by(cell: Cell) -> float:
    return cell["score"]["attacked"]["balanced_accuracy"] or 0.0


def audit_warnings(grid: Sequence[Cell], n_classes: int) -> Iterator[str]:
    for name in dict.fromkeys(cell["defence"] for cell in grid):
        cells = [cell for cell in grid if cell["defence"] == name]
        for doubt in _doubts(cells, n_classes):
            yield f"{name}: {doubt}"


def _doubts(cells: Sequence[Cell], n_classes: int) -> Iterator[str]:
    live = [cell for cell in cells if cell["tier"] in LIVE_TIERS]
    white = [
        _misled(cell) for cell in live if cell["tier"] == "template" and cell["attacker"] not in BLACK_BOX
    ]
    for cell in live:
        if (
            cell["attacker"] in BLACK_BOX
            and cell["tier"] == "template"
            and white
            and _misled(cell) > max(white) + CLEAR_GAP
        ):
            yield (
                f"the {cell['attacker']} attack misleads it more than the white-box ones do, which suggests gradient "
                "masking; its true worst case may be lower (try more --steps)"
            )
            break
    if live and left_by(lowest := min(live, key=left_by)) + CLEAR_GAP < left_by(worst_of(live)):
        yield (
            f"on the test split {lowest['attacker']} {lowest['schedule']} left only {left_by(lowest):.0%}; "
            "the validation split is too small to rank the attacks well"
        )
    if rejected := [cell for cell in live if (cell["score"]["attacked"]["rejected"] or 0) > 0.5]:
        yield (
            f"it rejects most trials under {len(rejected)} of {len(live)} attacks; "
            "the ASR is then low, but the BCI is off"
        )
    if (cells[0]["score"]["clean"]["balanced_accuracy"] or 0) < 1 / n_classes + CLEAR_GAP:
        yield "it is near chance on clean data, so that an attack can do little says nothing"


def _misled(cell: Cell) -> float:
    """An attack which is merely rejected does not count as a strong one here."""
    return 1 - left_by(cell) - (cell["score"]["attacked"]["rejected"] or 0)
