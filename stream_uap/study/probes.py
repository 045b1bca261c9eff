"""Looks inside a defended victim, for the figures that a score cannot give."""

import numpy as np
import torch
from torch import nn

from stream_uap.core.jammer import Jammer
from stream_uap.core.outcome import Decision
from stream_uap.defences.defence import trials_in
from stream_uap.defences.restore import restore
from stream_uap.defences.runtime import Session
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.study.store import Example

QUANTILES = (np.arange(100) + 0.5) / 100


def detector_quantiles(rig: Evaluator, jammer: Jammer) -> list[list[float]]:
    """Of the detector's score of every test trial as the defence meets it, clean and then attacked."""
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
    return [np.quantile(own, QUANTILES).round(5).tolist() for own in scores]


def example(rig: Evaluator, jammer: Jammer, microvolts: float | None) -> Example:
    """The first test trial whose decision the attack changes, or the last if it changes none."""
    (name,) = rig.decoders
    pairs = zip(rig.play(), rig.play(jammer), strict=True)
    for twins in (pair for pair in pairs if all(verdict.decisions for verdict in pair)):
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
        microvolts=microvolts,
    )
