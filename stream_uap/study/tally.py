"""How a study stands while it runs, and what it found."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stream_uap.study.design import METRICS, RATES, REPEATS, Condition, StudyDesign, TableDesign
from stream_uap.study.rates import Rates, cells_of
from stream_uap.study.store import FAILURES, Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

COSTS = {"victim": 20, "template": 3, "cell": 1, "example": 1}  # rough shares of the time, for the estimate
ALWAYS_SHOWN = ("data", "protocol", "network", "defence", "method", "xi")


@dataclass(repr=False)
class Study:
    """Counts jobs of each kind; `kept` counts the cells that were there before this run.

    Iterating gives a row for each table, condition and subject, with folds and seeds averaged.
    """

    store: Store
    design: StudyDesign
    kept: int = 0
    planned: Counter[str] = field(default_factory=Counter)
    done: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    first_failure: str | None = None
    started: float = field(default_factory=time.monotonic)

    def __repr__(self) -> str:
        return f"<Study in {self.store.folder}: {self.standing()}; tables {', '.join(self.design.tables)}>"

    @property
    def cells(self) -> int:
        return self.kept + self.planned["cell"]

    @property
    def share(self) -> float:
        past, whole = (
            sum(COSTS[kind] * n for kind, n in jobs.items())
            for jobs in (self.done + self.failed, self.planned)
        )
        return past / whole if whole else 1.0

    def standing(self) -> str:
        parts = [f"{self.kept + self.done['cell']}/{self.cells} cells"]
        if self.kept:
            parts.append(f"{self.kept} kept")
        if self.failed["cell"]:
            parts.append(f"{self.failed['cell']} failed")
        if self.planned["victim"]:
            parts.append(f"{self.done['victim']}/{self.planned['victim']} victims")
        if 0 < self.share < 1:
            left = (time.monotonic() - self.started) * (1 / self.share - 1)
            parts.append(f"about {left:.0f} s left" if left < 100 else f"about {left / 60:.0f} min left")
        return ", ".join(parts)

    def failures(self) -> str:
        return (
            f"{self.failed['cell']} of {self.cells} cells failed; first the {self.first_failure}\n"
            f"{self.store.folder / FAILURES} lists all; the same command tries them again"
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        grids = self.design.tables
        shown = [*ALWAYS_SHOWN, *(axis for grid in grids.values() for axis in grid.axes)]
        for name, grid in grids.items():
            for own in grid.conditions:
                axes = {axis: _plain(grid, axis, own.get(axis)) for axis in shown}
                for subject in own["subject"]:
                    means = self._means(own | {"subject": [subject]})
                    yield {"table": name, **axes, "subject": subject, **means}

    def _means(self, condition: Condition) -> dict[str, Any]:
        """An audit's bounds and a speller's rates only where there are any."""
        rates = Rates(self.design, condition, cells_of(self.store, self.design, condition))
        names = [*RATES, "clean_balanced_accuracy", "clean_accuracy", *filter(rates.means, METRICS)]
        counts = {"n": rates.trials, "missing_cells": rates.missing}
        counts |= {"characters": rates.characters} if rates.characters else {}
        return {name: rates.mean(name) for name in names} | counts

    def to_frame(self) -> "DataFrame":
        """A row for each table, condition and subject."""
        from pandas import DataFrame

        return DataFrame(list(self))

    def plot(self, table: str | None = None) -> "Figure":
        """The scores of a table, by default of the first."""
        from stream_uap.report.notebook import plot_study

        return plot_study(self.store, self.design, table)


def _plain(grid: TableDesign, axis: str, value: Any) -> Any:
    """A value that a frame can group by."""
    if axis in REPEATS and len(value) == 1:
        return value[0]
    return grid.label(axis, value) if isinstance(value, str | list | tuple) else value
