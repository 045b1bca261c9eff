"""Counts of what happened, and the one place where they become rates."""

import math
import operator
from collections import Counter, deque
from collections.abc import Mapping
from typing import NotRequired, TypedDict

import numpy as np

from stream_uap.core.outcome import Decision, Event, Lost, Outcome, Setting
from stream_uap.core.rates import ratio, wilson
from stream_uap.core.speller.score import SpellerBoard, SpellerFacts, SpellerScore

KEPT_SEGMENTS = 256
LATENCY_STEP = 1.01  # latencies are counted in bins 1% wide, so memory stays flat


class StreamScore(TypedDict):
    accuracy: float | None
    balanced_accuracy: float | None
    rejected: float | None
    correct_or_rejected: float | None
    correct_ignoring_detector: NotRequired[float | None]
    counts: dict[str, int]
    predictions: list[int]
    labels: NotRequired[list[int]]
    scores: NotRequired[list[float]]
    alarm: NotRequired[float]


class DefenceScore(TypedDict):
    asr: float | None
    asr_interval: list[float] | None
    n: int
    target_rate: float | None
    clean: StreamScore
    attacked: StreamScore
    speller: NotRequired[SpellerScore]


class Segment(TypedDict):
    segment: int
    start: int
    trials: int
    lost: int
    threat: str | None
    target: str | None
    defences: dict[str, DefenceScore]


class Summary(TypedDict):
    """The object that --json prints; docs/scoring.md defines each key."""

    trials: int
    lost: int
    latency_ms: dict[str, float] | None
    simulated: bool
    threat: str | None
    target: str | None
    classes: list[str]
    defences: dict[str, DefenceScore]
    about: NotRequired[dict[str, str | int]]
    warnings: NotRequired[list[str]]
    segments: NotRequired[list[Segment]]
    spr_db: NotRequired[float | None]
    alarm_s: NotRequired[dict[str, float | None]]
    speller: NotRequired[SpellerFacts]
    placements: NotRequired[int]
    over_placements: NotRequired[dict[str, DefenceScore]]


def balanced_accuracy(
    labels: np.ndarray, correct: np.ndarray, weights: np.ndarray | None = None
) -> float | None:
    """The mean, over the classes that occur, of the share of their trials that are correct."""
    weights = np.ones(len(labels)) if weights is None else weights
    shares = [
        np.average(correct[labels == k], weights=weights[labels == k]) for k in np.unique(labels[labels >= 0])
    ]
    return float(np.mean(shares)) if shares else None


class _StreamCounts:
    """One defence's decisions on one stream, in memory that does not grow with their number."""

    def __init__(self, n_classes: int) -> None:
        self._n_classes = n_classes
        self._seen: Counter[tuple[int, int, bool]] = Counter()
        self._alarms: Counter[bool] = Counter()
        self._score_sums, self._scored = [0.0] * n_classes, 0

    def add(self, label: int, decision: Decision) -> None:
        self._seen[label, decision.predicted, decision.accepted] += 1
        if decision.alarm is not None:
            self._alarms[decision.alarm] += 1
        if len(decision.scores) == self._n_classes:
            self._score_sums = list(map(operator.add, self._score_sums, decision.scores))
            self._scored += 1

    def score(self) -> StreamScore:
        table = np.array([(*key, n) for key, n in self._seen.items()], int).reshape(-1, 4)
        labels, predicted, accepted, n = table.T
        right, known = (predicted == labels) * accepted, labels >= 0
        correct, rejected, labelled = int(n @ right), int(n @ (1 - accepted)), int(n @ known)
        wrong = int(n @ (known * accepted)) - correct
        score: StreamScore = {
            "accuracy": ratio(correct, labelled),
            "balanced_accuracy": balanced_accuracy(labels, right, n),
            "rejected": ratio(rejected, int(n.sum())),
            "correct_or_rejected": ratio(labelled - wrong, labelled),
            "correct_ignoring_detector": ratio(int(n @ (predicted == labels)), labelled),
            "counts": {"correct": correct, "wrong": wrong, "rejected": rejected},
            "labels": np.bincount(labels[known], n[known], self._n_classes).astype(int).tolist(),
            "predictions": np.bincount(predicted, n * accepted, self._n_classes).astype(int).tolist(),
        }
        if self._scored:
            score["scores"] = [round(total / self._scored, 4) for total in self._score_sums]
        if self._alarms:
            score["alarm"] = self._alarms[True] / self._alarms.total()
        return score


def stream_of(score: DefenceScore) -> StreamScore:
    """The attacked stream, or the clean one where there was no attack."""
    return score["clean" if score["asr"] is None else "attacked"]


def rates_of(score: DefenceScore, target: int | None = None) -> dict[str, float | None]:
    """A score as one flat row: the rates of `stream_of`, and the clean stream's under clean_NAME."""
    stream = stream_of(score)
    rates = {
        prefix + name: value
        for prefix, own in (("", stream), ("clean_", score["clean"]))
        for name, value in own.items()
        if isinstance(value, int | float | None)
    }
    total = sum(stream["predictions"]) + stream["counts"]["rejected"]
    on_target = None if target is None else ratio(stream["predictions"][target], total)
    return rates | {"asr": score["asr"], "target_rate": on_target}


def reject_warnings(defences: Mapping[str, DefenceScore], allowed: Mapping[str, float], n: int) -> list[str]:
    """Where the 95% interval of the clean reject rate, over n trials, lies above twice what was `allowed`."""
    rates = {name: defences[name]["clean"]["rejected"] or 0 for name in allowed if name in defences and n}
    return [
        f"{name} rejects far more clean trials than it was set to ({rate:.0%} against {allowed[name]:.1%}); "
        "these trials differ from those that it was trained on"
        for name, rate in rates.items()
        if wilson(rate, n)[0] > 2 * allowed[name]
    ]


def fooled(clean: Decision, attacked: Decision) -> bool:
    """An attack succeeds when its trial is accepted and classified otherwise than the clean twin."""
    return attacked.accepted and attacked.predicted != clean.predicted


class Scoreboard:
    """Feed it a run's events, from the pipeline or from a log, and ask for the summary at any time.

    Trials, losses and latency count over the whole run. Rates are those of the latest segment.
    """

    def __init__(self, setting: Setting) -> None:
        self.trials = self.lost = 0
        self._latencies: Counter[int] = Counter()
        self._closed: deque[Segment] = deque(maxlen=KEPT_SEGMENTS)
        self._begin(setting)

    def _begin(self, setting: Setting) -> None:
        self.setting, self._before = setting, (self.trials, self.lost)
        self._clean = {name: _StreamCounts(len(setting.classes)) for name in setting.defences}
        self._attacked = {name: _StreamCounts(len(setting.classes)) for name in setting.defences}
        self._fooled: Counter[str] = Counter()
        self._paired = 0
        self.speller = SpellerBoard(setting) if setting.speller else None
        self._distinct: set[int] = set()

    def add(self, event: Event) -> None:
        """A later `Setting` of the same segment updates the threat (a jammer has joined); the counts go on."""
        if isinstance(event, Outcome):
            self._count(event)
        elif isinstance(event, Lost):
            self.lost += event.count
        elif event.segment != self.setting.segment:
            self._closed.append(self._segment())
            self._begin(event)
        else:
            self.setting = event
            if self.speller:
                self.speller.follow(event)

    def _count(self, outcome: Outcome) -> None:
        self.trials += 1
        if self.speller:
            self.speller.add(outcome)
        for name, decision in outcome.clean.items():
            self._clean[name].add(outcome.label, decision)
        if outcome.attacked is not None:
            self._paired += 1
            if self.setting.distinct:
                self._distinct.add(outcome.trial % self.setting.distinct)
            for name, decision in outcome.attacked.items():
                self._attacked[name].add(outcome.label, decision)
                self._fooled[name] += fooled(outcome.clean[name], decision)
        if outcome.latency_ms is not None:
            self._latencies[round(math.log(max(outcome.latency_ms, 1e-3), LATENCY_STEP))] += 1

    def summary(self) -> Summary:
        setting, segment = self.setting, self._segment()
        summary: Summary = {
            "trials": self.trials,
            "lost": self.lost,
            "latency_ms": self._latency(),
            "simulated": setting.simulated,
            "threat": setting.threat,
            "target": setting.target,
            "classes": list(setting.classes),
            "defences": segment["defences"],
        }
        if setting.network and setting.version:
            summary["about"] = {"network": setting.network, "seed": setting.seed, "version": setting.version}
        if self.speller:
            summary["speller"] = self.speller.facts()
        n = min(segment["trials"], setting.distinct or segment["trials"])
        if doubts := reject_warnings(segment["defences"], setting.false_rejects, n):
            summary["warnings"] = doubts
        if self._closed:
            summary["segments"] = [*self._closed, segment]
        return summary

    def _segment(self) -> Segment:
        setting = self.setting
        return {
            "segment": setting.segment,
            "start": setting.start,
            "trials": self.trials - self._before[0],
            "lost": self.lost - self._before[1],
            "threat": setting.threat,
            "target": setting.target,
            "defences": {name: self._defence_score(name) for name in setting.defences},
        }

    def _defence_score(self, name: str) -> DefenceScore:
        classes, target = self.setting.classes, self.setting.target
        attacked = self._attacked[name].score()
        asr = ratio(self._fooled[name], self._paired)
        n = len(self._distinct) or self._paired
        score: DefenceScore = {
            "asr": asr,
            "asr_interval": None if asr is None else wilson(asr, n),
            "n": n,
            "target_rate": ratio(attacked["predictions"][classes.index(target)], self._paired)
            if target in classes
            else None,
            "clean": self._clean[name].score(),
            "attacked": attacked,
        }
        if self.speller:
            score["speller"] = self.speller.score(name)
        return score

    def _latency(self) -> dict[str, float] | None:
        if not self._latencies:
            return None
        bins, counts = zip(*self._latencies.items(), strict=True)
        p50, p99 = LATENCY_STEP ** np.quantile(bins, (0.5, 0.99), weights=counts, method="inverted_cdf")
        return {"p50": round(float(p50), 3), "p99": round(float(p99), 3)}
