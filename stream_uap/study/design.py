"""A study with every default filled in: all that the planner and the report need, and no data."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from stream_uap.core.microvolts import Xi
from stream_uap.core.speller.grid import Grid
from stream_uap.core.task import Task
from stream_uap.study.recipe import TableLayout

PROTOCOLS = ("within", "cross", "split", "others")
BLOCKS = 5
RATES = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "asr": "ASR",
    "target_rate": "target rate",
    "rejected": "rejected",
    "correct_or_rejected": "correct or rejected",
    "correct_ignoring_detector": "correct ignoring the detector",
    "alarm": "alarm",
    "spr_db": "SPR (dB)",
}
BOUNDS = {"lowest": "lowest", "proven": "proven floor"}  # of an audit's balanced accuracy
CHARACTERS = {
    "hijacked": "share hijacked",
    "right": "share right",
    "refused": "share refused",
    "bits_per_minute": "bits a minute",
}
METRICS = RATES | BOUNDS | CHARACTERS
UNBOUNDED = ("spr_db", "bits_per_minute")  # every other metric is a share
FIGURES = ("scores", "grid", "curve", "predictions", "trial", "templates", "features", "roc")
# A study's names for the methods of `attack`. Plain deepfool is DF-UAP, as in `craft`.
PER_INPUT = {"fgsm": "fgsm", "bim": "bim", "jsma": "jsma", "cw": "cw", "deepfool-each": "deepfool"}

# What a cell of the method audit shows: no attack, the worst that a live jammer can do, or one tier.
TIERS = ("clean", "live", "template", "reactive", "per_input")

# The axes of a grid, with the type of one value. A table averages over the repeats unless it lists them.
REPEATS: dict[str, Any] = {"subject": str | int, "fold": int, "seed": int}
VICTIM: dict[str, Any] = dict.fromkeys(("data", "protocol", "network", "defence"), str)
TRAINING: dict[str, Any] = {"nullify": tuple[float, float], "false_rejects": float, "robust_xi": Xi}
SUBSTITUTE: dict[str, Any] = {"substitute": str, "substitute_seed": int}
SHAPE: dict[str, Any] = {
    **dict.fromkeys(("method", "norm", "schedule", "tap", "size", "channels", "pattern"), str),
    **{"xi": Xi, "every": float, "channel_invariant": bool, "band": tuple[float, float]},
}
SEARCH: dict[str, Any] = {
    **dict.fromkeys(("target", "against", "labels", "penalty"), str),
    **dict.fromkeys(("steps", "queries", "batch", "trials"), int),
    **{"alpha": float, "delta": float, "latency": float, "try_classes": bool},
}
ERRORS: dict[str, Any] = dict.fromkeys(("gain_error", "clock_error", "missing"), float)
PLAY: dict[str, Any] = {
    "play": str,
    "offset": float,
    "gain": float,
    "placements": int,
    **ERRORS,
    "allow_errors": bool,
}
EACH: dict[str, Any] = {
    **dict.fromkeys(("method", "against", "labels"), str),
    **dict.fromkeys(("share", "confidence", "overshoot"), float),
    **{"xi": Xi, "steps": int, "classifier_only": bool},
}
SCORING: dict[str, Any] = {"tier": str, "test_trials": int}
AXES = VICTIM | TRAINING | SHAPE | SUBSTITUTE | SEARCH | EACH | PLAY | SCORING | REPEATS
MEASURES = ("xi", "robust_xi", "offset", "gain", "latency", "every", *ERRORS)  # a curve spaces these to scale
OTHER_PEOPLE = ("data", "subject")  # along these, nothing is paired
_SELF_EVIDENT = (*VICTIM, "method", "schedule", "tap", "size", "penalty", "norm", "tier")
_SPOKEN = {
    ("method", "none"): "clean",
    ("defence", "none"): "undefended",
    ("against", "none"): "unaware",
    ("against", "same"): "aware",
    ("tier", "per_input"): "per input",
}

Condition = dict[str, Any]
"""One value for each axis, but a list for each of the repeats."""


class DataSet(msgspec.Struct):
    """subjects: each one's name, and a digest of its recording.

    notes: what the importer dropped or inferred.
    grid: a speller's, if every subject has one.
    """

    task: Task
    subjects: dict[str, str]
    source: str
    simulated: bool
    notes: list[str]
    grid: Grid | None = None


class TableDesign(TableLayout, kw_only=True):
    """A table's layout, with its conditions. names: what it calls each MODULE:NAME."""

    conditions: list[Condition]
    names: dict[str, str] = msgspec.field(default_factory=dict)

    def label(self, axis: str, value: Any) -> str:
        text = label(axis, value)
        return self.names.get(text, text)

    @property
    def axes(self) -> list[str]:
        return [*(self.rows or ()), *self.columns]

    def labels(self, condition: Condition) -> tuple[str, ...]:
        """Where a condition stands: a label for each of `axes`."""
        return tuple(self.label(axis, condition[axis]) for axis in self.axes)

    def examples(self) -> list[Condition]:
        """For each data set, the condition whose trial and feature maps are drawn: its last template."""
        if not {"trial", "features"} & set(self.figures or ()):
            return []
        return list({own["data"]: own for own in self.conditions if has_template(own)}.values())

    def published(self) -> dict[tuple[str, str], list[str]]:
        """`paper` by the headings of row and column: one number for each metric in `show`."""
        lines = [
            [part.strip() for part in line.split("|")] for line in self.paper.splitlines() if line.strip()
        ]
        return {
            (line[0], column): numbers.split("/")
            for line in lines[1:]
            for column, numbers in zip(lines[0][1:], line[1:], strict=False)
        }


class StudyDesign(msgspec.Struct, kw_only=True, tag="study"):
    """digests: of the source behind each MODULE:NAME, and of each model file."""

    title: str
    note: str
    version: str
    data: dict[str, DataSet]
    train: dict[str, Any]
    tables: dict[str, TableDesign]
    digests: dict[str, str] = {}


def is_our_file(network: str) -> bool:
    return network.casefold().endswith(".npz")


def is_file(network: str) -> bool:
    return network.casefold().endswith((".npz", ".pt2", ".onnx"))


def network_for(network: str, data: str, subject: str) -> str:
    """A file's name may hold {data} and {subject}."""
    return network.replace("{data}", data).replace("{subject}", subject)


def errors_of(condition: Condition) -> dict[str, Any]:
    """The errors of play-back that are set."""
    return {axis: condition[axis] for axis in ERRORS if condition.get(axis)}


def is_attacked(condition: Condition) -> bool:
    return condition["method"] != "none" and condition.get("tier") != "clean"


def has_template(condition: Condition) -> bool:
    return condition["method"] not in ("none", "audit", *PER_INPUT)


def label(axis: str, value: Any) -> str:
    if value is None:
        return "all" if axis in ("trials", "test_trials", "channels") else "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ",".join(label(axis, part) for part in value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def heading(axes: Sequence[str], labels: Iterable[str]) -> str:
    """Labels in a few words that can stand without the names of their axes, such as "tlm xi 0.1"."""
    words, named = [], dict(zip(axes, labels, strict=True))
    idle = (SHAPE | SEARCH | PLAY).keys() - {"method", "target"} if named.get("method") == "none" else ()
    for axis, text in named.items():
        if axis in idle or (axis in ERRORS and text == "0" and len(axes) > 1):
            continue
        if AXES.get(axis) is bool:
            if text == "yes" or len(axes) == 1:
                words.append(axis if text == "yes" else f"no {axis}")
        elif (axis, text) in _SPOKEN:
            words.append(_SPOKEN[axis, text])
        elif text != "-" or len(axes) == 1:
            words.append(text if axis in _SELF_EVIDENT or axis not in AXES else f"{axis} {text}")
    return " ".join(words)
