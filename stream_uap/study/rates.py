"""The rates of a condition's cells, with folds and seeds averaged within each subject or block first."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from stream_uap.core.score import rates_of
from stream_uap.experiments.results import speller_rates
from stream_uap.study.design import Condition, StudyDesign
from stream_uap.study.plan import Fold, job_for, repeats_of
from stream_uap.study.store import CellScore, Store

Cells = Sequence[tuple[Fold, CellScore | None]]
"""One for each fold and seed; None if it failed or has not run."""


def cells_of(store: Store, design: StudyDesign, condition: Condition) -> Cells:
    return [(fold, store.get(job_for(design, condition, fold, seed))) for fold, seed in repeats_of(condition)]


class Rates:
    """trials, characters: those that were tested, to which more seeds add nothing."""

    def __init__(
        self, design: StudyDesign, condition: Condition, cells: Cells, by_block: bool = False
    ) -> None:
        classes, target = design.data[condition["data"]].task.classes, condition["target"]
        done = [(fold, cell) for fold, cell in cells if cell]
        self.missing = len(cells) - len(done)
        self.trials = sum(cell.trials for cell in dict(done).values())
        characters: dict[Fold, int] = {}
        self._values: defaultdict[str, dict[object, list[float]]] = defaultdict(dict)
        for fold, cell in done:
            rates = rates_of(cell.score, classes.index(target) if target else None)
            rates |= speller_rates(cell.score) | cell.bounds
            characters[fold] = int(rates.get("characters") or 0)
            unit = (fold.subject, fold.block) if by_block else fold.subject
            for name, value in (rates | {"spr_db": cell.spr_db, "microvolts": cell.microvolts}).items():
                if isinstance(value, int | float):
                    self._values[name].setdefault(unit, []).append(value)
        self.characters = sum(characters.values())

    @property
    def units(self) -> int:
        """The subjects or blocks that have a cell."""
        return max(map(len, self._values.values()), default=0)

    def means(self, rate: str) -> dict[object, float]:
        return {unit: fmean(values) for unit, values in self._values[rate].items()}

    def mean(self, rate: str) -> float | None:
        return fmean(means.values()) if (means := self.means(rate)) else None
