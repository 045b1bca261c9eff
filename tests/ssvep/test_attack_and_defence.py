from dataclasses import replace

import numpy as np
import pytest

import stream_uap
from stream_uap.core.chunk import Chunk
from stream_uap.core.jammer import Jammer
from stream_uap.core.lane import Lane
from stream_uap.core.preprocess import Preprocessor
from stream_uap.defences.flicker.stream import LineCanceller
from stream_uap.defences.runtime import decoders
from tests.live.kit import decisions

ON_OZ = {"target": "17", "tap": "raw", "channels": "Oz", "device": "cpu"}


@pytest.fixture(scope="module")
def square(recording, model):
    return stream_uap.craft(recording, model, method="square", **ON_OZ)


def test_a_square_wave_is_the_targets_frequency_at_the_full_budget(square):
    wave = square.values[0]
    assert np.allclose(np.abs(wave), 0.2) and not square.values[1:].any()
    assert np.fft.rfftfreq(len(wave), 1 / 128)[np.abs(np.fft.rfft(wave)).argmax()] == 17


def test_a_square_wave_left_to_itself_takes_one_electrode(recording, model):
    """CCA cancels what all electrodes share."""
    template = stream_uap.craft(recording, model, method="square", device="cpu")
    assert template.values.any(1).sum() == 1 and template.settings["validation_rate"] > 0.6


def test_a_square_wave_needs_a_frequency(recording, model):
    for victim, options in (((recording, model), {"target": "rest"}), (("ern.rec.npz", "ern.model.npz"), {})):
        with pytest.raises(stream_uap.InputError, match="a target that is a frequency"):
            stream_uap.craft(*victim, method="square", device="cpu", **options)


def test_a_loop_holds_whole_cycles_of_its_target(recording):
    odd = replace(recording, task=recording.task.changed(classes=["13", "8.57", "21", "rest"]))
    template = stream_uap.craft(odd, stream_uap.train(odd, device="cpu"), method="square", target="8.57")
    assert template.width * 8.57 / 128 == pytest.approx(34, abs=0.04)


def test_one_electrode_hijacks_cca_but_not_its_defences(recording, model, square):
    template = stream_uap.craft(recording, model, steps=60, **ON_OZ)
    for attack in (square, template):
        scores = stream_uap.evaluate(recording, model, attack)["defences"]
        assert scores["none"]["target_rate"] > 0.85
        assert max(scores[name]["target_rate"] for name in ("guard", "cancel")) < 0.7
        assert scores["guard"]["attacked"]["alarm"] > 0.5 and scores["guard"]["clean"]["alarm"] == 0


def test_guard_refuses_a_forged_response_beside_the_users(recording, model):
    template = stream_uap.craft(recording, model, target="17", against="robust", steps=60, device="cpu")
    scores = stream_uap.evaluate(recording, model, template, defences="robust,guard")["defences"]
    wrong = {name: score["attacked"]["counts"]["wrong"] for name, score in scores.items()}
    assert wrong["robust"] > 40 and wrong["guard"] < 0.6 * wrong["robust"]


@pytest.mark.parametrize("microvolts", [2, 20])
def test_a_user_who_holds_one_light_is_neither_cancelled_nor_suspected(recording, model, microvolts):
    """The hardest clean stream: one response, far above training's, in step with evenly spaced trials."""
    task, rests = recording.task, recording.onsets[recording.labels == 3]
    background = np.concatenate([recording.signal[onset : onset + 6 * 128] for onset in rests[:30]])
    time = np.arange(len(background)) / 128
    response = (time % 6 < 5.5) * sum(np.sin(2 * np.pi * 13 * k * time) / k for k in (1, 2, 3))
    signal = background * recording.gain + microvolts * np.outer(response, np.linspace(1, 0.3, 8))
    stream = Preprocessor(task).push(Chunk(0, signal.astype(np.float32), 0, ())).data

    stage, wave = (
        LineCanceller(task, model.state("line-cancel")),
        np.exp(2j * np.pi * 13 * time[: task.n_times]),
    )
    for start in range(0, len(stream), 6 * 128):
        stage.push(Chunk(start, stream[start : start + 6 * 128], 0, ()))
        trial = stream[start + 128 : start + 5 * 128].T
        np.testing.assert_allclose(stage.clean(trial, start + 5 * 128) @ wave, trial @ wave, atol=0.05)
    assert stage.first_alarm is None

    decoder = stream_uap.Decoder(model, defence="guard")
    decisions = decoder.push(signal, onsets=list(range(0, len(signal), 6 * 128)))
    assert len(decisions) == 30 and not any(decision.alarm for decision in decisions)


def test_no_decision_or_alarm_depends_on_the_chunks(recording, model, square):
    def decisions(size):
        jammer = Jammer(square, ch_names=recording.task.ch_names, sfreq=128)
        lane = Lane(model.task, decoders(model))
        chunks = map(jammer.push, recording.chunks("validation", size))
        return [verdict.decisions for chunk in chunks for verdict in lane.push(chunk)]

    whole = decisions(4096)
    assert whole == decisions(37) and whole[-1]["cancel"].alarm


def test_the_audit_tries_the_square_wave(recording, model):
    options = {"schedules": "loop", "tap": "raw", "tiers": "template", "steps": 1, "trials": 8, "workers": 0}
    found = stream_uap.audit(recording, model, defences="none", device="cpu", **options)
    assert {cell["attacker"]: cell["validation"] for cell in found["grid"]}["square"] < 0.4


def test_live_gives_the_decisions_of_evaluate(rig, recording, model, square):
    rig.use(recording, model, square)
    rig.start("replay", "--speed", "max")
    rig.start("jam")
    live = rig.start("classify", "--grace", "inf").summary()
    assert decisions(rig.log) == rig.offline() != []
    assert live["defences"]["none"]["target_rate"] > 0.6 and len(live["defences"]) == 4
