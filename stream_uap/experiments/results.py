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
CHARACTER_RATES = ("hijacked", "right", "refused", "bits_per_minute")


class Result(dict[Any, Any]):
    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def to_frame(self) -> "DataFrame":
        """The `rows` as a pandas table."""
        from pandas import DataFrame

        return DataFrame(self.rows())

    def plot(self) -> "Figure":
        """The first figure of its report, as a pyplot figure."""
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
            yield {"defence": name} | rates_of(score, target) | interval | speller_rates(score)

    def __repr__(self) -> str:
        return "\n".join([*self._lines(), *(f"warning: {warning}" for warning in self.get("warnings", ()))])

    def _lines(self) -> list[str]:
        return _table(self, list(self.rows()), ["defence"])


class AuditResult(ScoreResult):
    def rows(self) -> Iterator[Row]:
        """One for each defence, under its worst attack, with the balanced accuracy that each tier leaves."""
        for row in super().rows():
            name = row["defence"]
            low, high = self["intervals"][name]
            row |= {
                "balanced_accuracy_low": low,
                "balanced_accuracy_high": high,
                "lowest": self["lowest"][name],
            }
            row |= {own["tier"]: own["attacked"] for own in self._tiers() if own["defence"] == name}
            yield {"defence": name, "attacker": self["worst"][name]["attacker"]} | row

    def _tiers(self) -> Iterator[Row]:
        for name in self["defences"]:
            for tier, found in self["tiers"].items():
                low, high = found["intervals"][name]
                left = rates_of(found["defences"][name])["balanced_accuracy"]
                row = {"defence": name, "tier": tier, "attacked": left, "from": low, "to": high}
                yield row | bounds_of(self, name, tier)

    def _lines(self) -> list[str]:
        tiers = list(self._tiers())
        return [
            *_table(self, list(self.rows()), ["defence", "attacker"]),
            "",
            "each tier's balanced accuracy, with its 95% interval",
            *_aligned(tiers, {name: name for row in tiers for name in row}),
        ]


class MarginResult(Result):
    """xi is None if even the largest budget failed. `tried` holds (budget, validation balanced accuracy) pairs."""

    def rows(self) -> Iterator[Row]:
        """One for each budget that was tried, with the balanced accuracy that it left on validation data."""
        for xi, left in self["tried"]:
            yield {"xi": xi, "balanced_accuracy": left, "broken": left <= self["broken_at"]}

    @property
    def verdict(self) -> str:
        goal = f"takes validation balanced accuracy to {self['broken_at']:.0%}"
        if self["xi"] is None:
            return f"no budget up to {self['tried'][-1][0]:.3g} {goal}. At that budget, on the test split:"
        microvolts = f" (about {self['xi_microvolts']:.2g} µV)" if self["xi_microvolts"] else ""
        return f"safety margin: a budget of {self['xi']:.3g}{microvolts} {goal}. On the test split:"

    def __repr__(self) -> str:
        return f"{self.verdict}\n{ScoreResult(self['test'])!r}"


class OffsetsResult(Result):
    """From each offset in seconds to its score."""

    def rows(self) -> Iterator[Row]:
        """One for each offset and defence."""
        for offset, score in self.items():
            for row in ScoreResult(score).rows():
                yield {"offset": offset} | row

    def as_json(self) -> Row:
        """The object of --json, whose keys cannot be numbers."""
        return {"offsets": [{"offset": offset, **score} for offset, score in self.items()]}

    def __repr__(self) -> str:
        return "\n".join(_table(self[min(self, key=abs)], list(self.rows()), ["defence", "offset"]))


def speller_rates(score: Mapping[str, Any]) -> Row:
    """A speller's rates, under the attack if there was one."""
    if not (speller := score.get("speller")):
        return {}
    own = speller["clean" if score["asr"] is None else "attacked"]
    return {name: own[name] for name in CHARACTER_RATES} | {"characters": own["n"], "codes": speller["codes"]}


def bounds_of(audit: Mapping[str, Any], defence: str, tier: str) -> dict[str, float]:
    """The least that any attack of an audit's tier left on the test split, and a linear victim's exact worst case."""
    bounds = {"lowest": audit["tiers"].get(tier, audit)["lowest"][defence]}
    if tier in (floor := audit.get("proven", {}).get(defence, {})):
        bounds["proven"] = floor[tier]
    return bounds


def _table(score: Mapping[str, Any], rows: list[Row], labels: Sequence[str]) -> list[str]:
    shown = HEADINGS if rows[0]["asr"] is not None else {"balanced_accuracy": "clean", "rejected": "rejected"}
    more = [*CHARACTER_RATES, "characters", "codes"] if "codes" in rows[0] else []
    data = f"{score['trials']} trials of {'SIMULATED' if score['simulated'] else 'recorded'} data"
    return [
        score["threat"] or "no attack",
        f"{data}; balanced accuracy" + (", and the ASR with its 95% interval" if shown is HEADINGS else ""),
        *_aligned(rows, {name: name for name in labels} | shown | {name: name for name in more}),
    ]


def _aligned(rows: list[Row], headings: Mapping[str, str]) -> list[str]:
    lines = [list(headings.values()), *([_text(row.get(name)) for name in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def _text(value: Any) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
