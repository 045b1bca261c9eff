"""What an audit returns, and the signs in it that a defence only hides its gradients."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

from stream_uap.core.score import DefenceScore, Summary

ATTACKERS = ("noise", "transfer", "quiet", "unaware", "aware")
CLEAR_GAP = 0.1  # of balanced accuracy; smaller ones are within the noise of a few dozen trials


class Cell(TypedDict):
    """One defence under one attack: the validation balanced accuracy that ranks it, and its score on the test split."""

    defence: str
    attacker: str
    schedule: str
    validation: float
    score: DefenceScore


class Audit(Summary):
    """`defences` holds each defence's score under its `worst` attack. `clean_cost` is in balanced accuracy."""

    xi: float
    worst: dict[str, dict[str, str]]
    clean_cost: dict[str, float]
    grid: list[Cell]
    warnings: list[str]


def worst_of(cells: Iterable[Cell]) -> Cell:
    """The lowest on validation data; among equals, the attacker who knows most."""
    return min(cells, key=lambda cell: (cell["validation"], -ATTACKERS.index(cell["attacker"])))


def audit_warnings(grid: Sequence[Cell], n_classes: int) -> list[str]:
    """More knowledge should never make an attacker weaker. Where it does, the audit may have missed a better attack."""
    found = []
    for name in dict.fromkeys(cell["defence"] for cell in grid):
        cells = [cell for cell in grid if cell["defence"] == name]
        white_box = "aware" if any(cell["attacker"] == "aware" for cell in cells) else "unaware"
        best = {
            kind: min(_got_through(cell) for cell in cells if cell["attacker"] == kind)
            for kind in {cell["attacker"] for cell in cells}
        }
        for kind in ("noise", "transfer", "unaware"):
            if {kind, white_box} <= best.keys() and best[kind] + CLEAR_GAP < best[white_box]:
                found.append(
                    f"{name}: the {kind} attack misleads it more than the white-box one does, which suggests gradient "
                    "masking; its true worst case may be lower (try more --steps)"
                )
                break
        lowest = min(cells, key=_left)
        if _left(lowest) + CLEAR_GAP < _left(worst_of(cells)):
            found.append(
                f"{name}: on the test split {lowest['attacker']} {lowest['schedule']} left only {_left(lowest):.0%}; "
                "the validation split is too small to rank the attacks well"
            )
        if rejected := [cell for cell in cells if (cell["score"]["attacked"]["rejected"] or 0) > 0.5]:
            found.append(
                f"{name}: it rejects most trials under {len(rejected)} of {len(cells)} attacks; "
                "the ASR is then low, but the BCI is off"
            )
        if (cells[0]["score"]["clean"]["balanced_accuracy"] or 0) < 1 / n_classes + CLEAR_GAP:
            found.append(
                f"{name}: it is near chance on clean data, so that an attack can do little says nothing"
            )
    return found


def _left(cell: Cell) -> float:
    return cell["score"]["attacked"]["balanced_accuracy"] or 0


def _got_through(cell: Cell) -> float:
    """1 less the ASR, so that an attack which is merely rejected does not count as a strong one."""
    return 1 - (cell["score"]["asr"] or 0)
