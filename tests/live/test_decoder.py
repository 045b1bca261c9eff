"""`Decoder`, fed by hand."""

import subprocess
import sys

import msgspec
import numpy as np
import pytest

import stream_uap
from stream_uap import Decoder, InputError, ResultWarning
from stream_uap.core.jammer import Jammer
from stream_uap.core.log import read_log
from stream_uap.core.speller.evidence import Testimony as Witnessed
from tests.live import kit

RECORDING, MODEL = kit.recording(runs=1), kit.model()
SIGNAL, ONSETS = RECORDING.signal, RECORDING.onsets[:-2].tolist()
WHOLE = Decoder(MODEL).push(SIGNAL, ONSETS)
FIXED = msgspec.structs.replace(kit.TASK, scaling=20.0)


def in_chunks(decoder, signal, onsets, sizes, late=0):
    """Each onset is given `late` samples after its own, and one buffer is used again and again."""
    decisions, buffer, turn = [], np.empty((max(sizes), signal.shape[1]), np.float32), 0
    while (low := decoder.position) < len(signal):
        chunk = signal[low : low + sizes[turn % len(sizes)]]
        buffer[: len(chunk)] = chunk
        due = [onset for onset in onsets if low <= max(0, onset + late) < low + len(chunk)]
        decisions += decoder.push(buffer[: len(chunk)], due)
        turn += 1
    return decisions


@pytest.mark.parametrize(("sizes", "late"), [([1], 0), ([7, 0, 130], -200), ([13], 59), ([5000], 0)])
def test_neither_chunks_nor_the_time_at_which_onsets_come_change_a_decision(sizes, late):
    assert [decision.onset for decision in WHOLE] == ONSETS and len({one.name for one in WHOLE}) == 3
    assert in_chunks(Decoder(MODEL), SIGNAL, ONSETS, sizes, late) == WHOLE


def test_a_decision_shows_a_witness_only_if_it_has_one():
    assert repr(WHOLE[0]).startswith("TrialDecision(onset=") and "witness" not in repr(WHOLE[0])
    assert "witness=Testimony(" in repr(msgspec.structs.replace(WHOLE[0], witness=Witnessed(0, 0, 1, 1)))
    assert "accepted=False" in repr(type(WHOLE[0])(0))


def test_every_defence_decides_as_evaluate_does_and_an_attack_raises_the_alarm(
    tiny_recording, tiny_model, tmp_path
):
    run, task = tiny_recording.runs[-1], tiny_recording.task
    template = kit.template(1.0, task, tap="raw", microvolts=20.0)
    jammer = Jammer(template, ch_names=task.ch_names, sfreq=task.sfreq, seed=3)
    jammed = np.concatenate([jammer.push(chunk).data for chunk in tiny_recording.chunks("test")])
    stream_uap.evaluate(tiny_recording, tiny_model, template, log=tmp_path / "log", seed=3)
    trials = list(read_log(tmp_path / "log"))[1:]
    for name in tiny_model.defences:
        for signal, twin in ((tiny_recording.signal[run.start : run.stop], "clean"), (jammed, "attacked")):
            live = in_chunks(
                Decoder(tiny_model, name, seed=3), signal, [trial.onset for trial in trials], [37, 4]
            )
            offline = [getattr(trial, twin)[name] for trial in trials]
            assert [(one.predicted, one.accepted, one.scores, one.alarm) for one in live] == [
                (one.predicted, one.accepted, one.scores, bool(one.alarm)) for one in offline
            ]
            assert all(sum(one.scores) == pytest.approx(1, abs=1e-3) for one in live)
            if name == "guard":
                assert live[-1].alarm == (twin == "attacked") and not live[0].alarm
    assert Decoder(tiny_model).defence == "guard"


def test_windows_slide_without_onsets():
    decisions = in_chunks(Decoder(MODEL, hop=0.2), SIGNAL, [], [33])
    assert decisions == Decoder(MODEL).push(SIGNAL, range(0, len(SIGNAL), 20)) and len(decisions) == 148


def test_another_amplifiers_channels_and_rate_are_fitted_to_the_model():
    from scipy.signal import resample_poly

    fast = resample_poly(SIGNAL, 5, 2)[:, [2, 0, 0, 1]]
    onsets = [onset for onset in ONSETS if onset % 2 == 0]
    decisions = Decoder(MODEL, ch_names="c4,AUX,C3,Cz", sfreq=250).push(
        fast, [onset * 2.5 for onset in onsets]
    )
    truth = [one for one in WHOLE if one.onset in onsets]
    assert [one.onset for one in decisions] == [one.onset * 2.5 for one in truth]
    assert np.mean([one.name == other.name for one, other in zip(decisions, truth, strict=True)]) > 0.9


def test_a_trial_with_a_lost_sample_comes_back_undecided():
    signal = SIGNAL.copy()
    signal[1000] = np.nan
    undecided = [one for one in Decoder(MODEL).push(signal, ONSETS) if one.predicted is None]
    assert [one.onset for one in undecided] == [onset for onset in ONSETS if onset + 10 <= 1000 < onset + 60]
    assert undecided and not any(one.accepted for one in undecided)


def test_a_stream_far_from_the_training_amplitude_is_refused_or_rescaled_and_never_scored_as_it_is():
    decoder = Decoder(kit.model(FIXED, amplitude=17.0))
    with pytest.warns(ResultWarning, match="times smaller"):
        assert not any(one.accepted for one in decoder.push(SIGNAL[:300] / 45, ONSETS))
    with pytest.raises(InputError, match="times smaller"):
        decoder.push(SIGNAL[300:] / 45)
    with pytest.warns(ResultWarning, match="rescales"):
        rescaled = Decoder(kit.model(amplitude=17.0)).push(SIGNAL / 45, ONSETS)
    assert [one.name for one in rescaled] == [one.name for one in WHOLE]


def test_a_stream_that_strays_is_not_scored_until_it_is_back():
    signal = np.concatenate([SIGNAL, SIGNAL / 45, SIGNAL])
    with pytest.warns(ResultWarning, match="no trial is scored|fits the model again"):
        decisions = Decoder(kit.model(FIXED, amplitude=17.0), hop=1).push(signal)
    unscored = [one.onset // 100 for one in decisions if not one.accepted]
    assert unscored == list(range(unscored[0], unscored[-1] + 1))
    assert 30 < unscored[0] < 43 and 60 < unscored[-1] < 73


@pytest.mark.parametrize(
    ("samples", "onsets", "cause"),
    [
        (SIGNAL[:50].T, None, r"shape \(samples, 3\)"),
        (SIGNAL[:50], [1.5], "whole numbers"),
        (SIGNAL[:50], [3], "after its trial"),
        (SIGNAL[:50], [600, 600], "twice"),
    ],
)
def test_a_wrong_push_is_refused_and_changes_nothing(samples, onsets, cause):
    decoder = Decoder(MODEL)
    decoder.push(SIGNAL[:500])
    with pytest.raises(InputError, match=cause):
        decoder.push(samples, onsets)
    assert decoder.push(SIGNAL[500:], ONSETS[20:]) == WHOLE[20:]


def test_it_needs_neither_torch_nor_lsl():
    program = """
import sys, numpy, stream_uap
decoder = stream_uap.Decoder("mi.model.npz", "guard", hop=1)
assert decoder.push(numpy.random.default_rng(0).normal(0, 10, (1000, len(decoder.ch_names))))
assert not {"torch", "pylsl", "mne", "aiomqtt"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
