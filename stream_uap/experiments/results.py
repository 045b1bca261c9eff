"""What the Python verbs return: the object of --json as a dict, which also prints, tabulates and draws itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stream_uap.core.score import rates_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Row = dict[str, Any]
HEADINGS = {
    "clean_balanced_accuracy": "clean",
    "balanced_accuracy": "attacked",
    "asr": "ASR",
    "asr_low": "from",
    "asr_high": "to",
    "n": "n",
    "rejected": "rejected",
}
SHARES = ("right", "hijacked", "refused", "bits_per_minute")


class Result(dict[Any, Any]):
    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def to_frame(self) -> "DataFrame":
        """The `rows` as a pandas table."""
        from pandas import DataFrame

        return DataFrame(self.rows())

    def plot(self) -> "Figure":
        """Balanced accuracy, with the clean score and chance, as a pyplot figure."""
        from stream_uap.report.notebook import plot

        return plot(self)


class ScoreResult(Result):
    """Of `evaluate` and `attack`; docs/scoring.md defines the keys."""

    def rows(self) -> Iterator[Row]:
        """One for each defence. Its rates are those under the attack, and clean_NAME is the rate without."""
        target = self["classes"].index(self["target"]) if self["target"] else None
        for name, score in self["defences"].items():
            low, high = score["asr_interval"] or (None, None)
            interval = {"asr_low": low, "asr_high": high, "n": score["n"] or self["trials"]}
            yield {"defence": name} | rates_of(score, target) | interval | _characters(score)

    def __repr__(self) -> str:
        return self._warned(_table(self, list(self.rows()), ["defence"]))

    def _warned(self, table: str) -> str:
        return "\n".join([table, *(f"warning: {warning}" for warning in self.get("warnings", ()))])


class AuditResult(ScoreResult):
    def rows(self) -> Iterator[Row]:
        """One for each defence, under its worst attack, with the balanced accuracy that each tier leaves."""
        for row in super().rows():
            name = row["defence"]
            tiers = {
                tier: rates_of(own["defences"][name])["balanced_accuracy"]
                for tier, own in self.get("tiers", {}).items()
                if name in own["defences"]
            }
            yield {"defence": name, "attacker": self["worst"][name]["attacker"]} | row | tiers

    def __repr__(self) -> str:
        table = _table(self, list(self.rows()), ["defence", "attacker"], list(self.get("tiers", ())))
        return self._warned(table)


class MarginResult(Result):
    """xi is None if even the largest budget failed. `tried` holds (budget, validation balanced accuracy) pairs."""

    def rows(self) -> Iterator[Row]:
        """One for each budget that was tried, with the balanced accuracy that it left on validation data."""
        for xi, left in self["tried"]:
            yield {"xi": xi, "balanced_accuracy": left, "broken": left <= self["broken_at"]}

    def __repr__(self) -> str:
        found = "no budget that was tried" if self["xi"] is None else f"a budget of {self['xi']:.3g}"
        if self["xi_microvolts"]:
            found += f" ({self['xi_microvolts']:.2g} µV)"
        aim = f"takes validation balanced accuracy to {self['broken_at']:.2f}; on the test split:"
        return f"{found} {aim}\n{ScoreResult(self['test'])!r}"


class OffsetsResult(Result):
    """From each offset in seconds to its score."""

    def rows(self) -> Iterator[Row]:
        """One for each offset and defence."""
        for offset, score in self.items():
            for row in ScoreResult(score).rows():
                yield {"offset": offset} | row

    def __repr__(self) -> str:
        if not self:
            return "no offsets"
        return _table(self[min(self, key=abs)], list(self.rows()), ["defence", "offset"])


def _characters(score: Mapping[str, Any]) -> Row:
    """A speller's shares, under the attack if there was one."""
    if not (speller := score.get("speller")):
        return {}
    own = speller["attacked" if speller["attacked"]["n"] else "clean"]
    return {name: own[name] for name in SHARES} | {"characters": own["n"], "codes": speller["codes"]}


def _table(score: Mapping[str, Any], rows: list[Row], labels: Sequence[str], more: Sequence[str] = ()) -> str:
    shown = HEADINGS if rows[0]["asr"] is not None else {"balanced_accuracy": "clean", "rejected": "rejected"}
    more = [*more, *SHARES, "characters", "codes"] if "codes" in rows[0] else more
    headings = {name: name for name in labels} | shown | {name: name for name in more}
    lines = [list(headings.values()), *([_text(row.get(name)) for name in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    data = f"{score['trials']} trials of {'SIMULATED' if score['simulated'] else 'recorded'} data"
    return "\n".join(
        [
            score["threat"] or "no attack",
            f"{data}; balanced accuracy"
            + (", and the ASR with its 95% interval" if shown is HEADINGS else ""),
            *("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines),
        ]
    )


def _text(value: Any) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
