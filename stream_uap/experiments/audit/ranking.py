"""How much an attack leaves of one defence on validation data, estimated so that a few trials can rank attacks."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from stream_uap.core.lane import Verdict
from stream_uap.core.model import Model
from stream_uap.core.recording import Recording
from stream_uap.core.score import balanced_accuracy
from stream_uap.experiments.evaluator import Evaluator

FEWEST_DECISIONS = 60
MOST_TRIALS = 1000
SMALLEST_SCORE = 5e-5  # decisions round their scores
BANDWIDTH = 0.25  # of the clean margins' spread within a class, for one trial in it

Play = Callable[[Evaluator], Iterable[Verdict]]


class Ranking:
    """With 15 trials, plain accuracy moves in steps of 7 points, and the attack that it calls worst often is not.

    So few trials are played several times, each as another crop and with another seed, and a decision near the
    boundary counts as partly right. The blur narrows as the trials grow in number.
    """

    def __init__(
        self, recording: Recording, model: Model, defence: str, seed: int, trials: int | None
    ) -> None:
        task, self._defence = model.task, defence
        count = math.ceil(FEWEST_DECISIONS / max(1, len(recording.labels_of("validation"))))
        slack = max(0, task.samples(recording.span[1] - task.window[1])) if recording.span else 0
        self._evaluators, most = [], max(FEWEST_DECISIONS, min(trials or MOST_TRIALS, MOST_TRIALS))
        for number, shift in enumerate(np.linspace(0, slack, count).astype(int)):
            cropped = replace(recording, onsets=recording.onsets + shift, speller=None)
            evaluator = Evaluator(
                cropped, model, defences=[defence], split="validation", trials=most, seed=seed + number
            )
            evaluator.decoders = {defence: evaluator.decoders[defence].without_alarm()}
            self._evaluators.append(evaluator)
        labels, margins, _ = self._outcomes(Evaluator.play)
        classes = [margins[labels == label] for label in np.unique(labels)]
        spread = np.mean([own.std() * len(own) ** -0.2 for own in classes]) if classes else 0.0
        self._width = max(1e-3, BANDWIDTH * float(spread))

    def left(self, play: Play) -> float:
        """Balanced accuracy, in which a rejection is a failure."""
        labels, margins, accepted = self._outcomes(play)
        return round(balanced_accuracy(labels, accepted * expit(margins / self._width)) or 0.0, 6)

    def _outcomes(self, play: Play) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each labelled trial: its label, by how many logits that leads, and whether it was accepted."""
        decided = [
            (verdict.cue.label, verdict.decisions[self._defence])
            for evaluator in self._evaluators
            for verdict in play(evaluator)
            if verdict.decisions and verdict.cue.label >= 0
        ]
        labels = np.array([label for label, _ in decided], int)
        scores = np.array([one.scores for _, one in decided]).reshape(len(labels), -1 if decided else 1)
        logits, own = np.log(scores + SMALLEST_SCORE), labels[:, None] == np.arange(scores.shape[1])
        margins = logits[own] - np.where(own, -np.inf, logits).max(1)
        return labels, margins, np.array([one.accepted for _, one in decided], bool)
