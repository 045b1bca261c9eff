"""A reactive strike on evoked waves, which hears the onset."""

from dataclasses import replace

import numpy as np
import pytest

from stream_uap import audit, craft, evaluate, train
from stream_uap.core.task import Task
from tests import tiny

STRIKE = {"schedule": "strike", "every": 4, "xi": 0.5, "steps": 60, "device": "cpu"}


@pytest.fixture(scope="module")
def evoked():
    """One class has a long wave, whose start gives it away in time to push the rest."""
    task = Task.of("p300", ch_names=tiny.TASK.ch_names, sfreq=100, classes=["other", "target"])
    recording = tiny.recording(task, per_run=60)
    signal = tiny.noise(len(recording.signal))
    for onset in recording.onsets[recording.labels == 1]:
        signal[onset + 10 : onset + 90] += 6 * np.sin(np.arange(80) * np.pi / 10)[:, None]
    recording = replace(recording, signal=signal)
    return recording, train(recording, arch="linear", robust_xi=0.01, device="cpu")


def scored(evoked, template, split="test"):
    return evaluate(*evoked, template, split=split)["defences"]["none"]


def test_it_goes_below_chance_where_no_template_can(evoked):
    template, jammer = (
        scored(evoked, craft(*evoked, method=method, **STRIKE))["attacked"]["balanced_accuracy"]
        for method in ("tlm", "reactive")
    )
    assert jammer < 0.3 < 0.45 < template


@pytest.mark.parametrize("options", [{"tap": "raw"}, {"offset": 0.13}, {"offset": -0.1, "latency": 0}])
def test_the_stream_does_what_crafting_saw(evoked, options):
    jammer = craft(*evoked, method="reactive", **STRIKE | options | {"xi": 0.25, "steps": 20})
    assert 0.05 < (rate := jammer.settings["validation_rate"]) < 0.95
    assert scored(evoked, jammer, "validation")["asr"] == pytest.approx(rate, abs=0.02)


def test_the_audit_finds_it(evoked):
    found = audit(*evoked, tiers="reactive", xi=0.5, steps=40, device="cpu", workers=0)
    assert {(cell["schedule"], cell["tap"]) for cell in found["grid"]} == {
        (schedule, tap) for schedule in ("loop", "strike") for tap in ("raw", "preprocessed")
    }
    assert found["worst"]["none"]["schedule"] == "strike"
