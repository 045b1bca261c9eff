"""Looks inside a defended victim, for the figures that a score cannot give."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from stream_uap.core.jammer import Jammer
from stream_uap.core.lane import Verdict
from stream_uap.core.model import Model
from stream_uap.core.outcome import Decision
from stream_uap.defences.defence import trials_in
from stream_uap.defences.restore import restore
from stream_uap.defences.runtime import Session
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.study.store import Example

QUANTILES = (np.arange(100) + 0.5) / 100


def detects(model: Model, defence: str) -> bool:
    zero = torch.zeros(1, model.task.n_channels, model.task.n_times)
    return restore(model, defence).respond(zero).excess is not None


def detector_scores(rig: Evaluator, jammer: Jammer | None) -> list[list[float]]:
    """The detector's score of every test trial as the defence meets it, clean and then attacked."""
    ((name, decoder),) = rig.decoders.items()
    session = Session(rig.model, name, rig.seed)
    scores: list[list[float]] = []

    def overheard(trial: np.ndarray, onset: int) -> Decision:
        scores[-1].append(session.run(trial, onset)[1])
        return Decision(0)

    rig.decoders = {name: decoder._replace(decide=overheard)}
    for own in (None, jammer):
        scores.append([])
        for _ in rig.play(own):
            pass
    return scores


def example(rig: Evaluator, jammer: Jammer | None) -> Example:
    """The first test trial whose decision the attack changes, or the last if it changes none."""
    (name,) = rig.decoders
    for twins in _whole(rig, jammer):
        made = (verdict.decisions[name] for verdict in twins if verdict.decisions)
        decisions = [(decision.predicted, decision.accepted) for decision in made]
        if decisions[0] != decisions[1]:
            break
    trial = torch.as_tensor(np.array([verdict.trial for verdict in twins]))
    defended, maps = restore(rig.model, name), []
    rebuilt = trial[:0]
    for step in defended.steps:
        if step.does("forward") and not step.random:
            rebuilt = trials_in(step(rebuilt if len(rebuilt) else trial))
    for layer in defended.network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.register_forward_hook(lambda layer, given, output: maps.append(output))
    defended.network.plain_forward(rebuilt if len(rebuilt) else trial)
    return Example(
        number=twins[0].cue.number,
        label=twins[0].cue.label,
        decisions=decisions,
        trial=trial.numpy(),
        rebuilt=rebuilt.numpy(),
        features=maps[-1].flatten(2).numpy() if maps else np.empty(0),
    )


def _whole(rig: Evaluator, jammer: Jammer | None) -> Iterator[tuple[Verdict, Verdict]]:
    twins = zip(rig.play(), rig.play(jammer), strict=True)
    return (pair for pair in twins if all(verdict.decisions for verdict in pair))
