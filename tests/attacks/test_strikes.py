import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stream_uap import InputError, Template, craft, evaluate
from stream_uap.attacks.injection import Form, Injection
from stream_uap.core.jammer import Jammer
from stream_uap.core.log import read_log
from stream_uap.core.schedule import STRIKES, Schedule
from stream_uap.core.strikes import passes
from stream_uap.core.template import Budget
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.models.training.trials import trials_of
from tests.tiny import TASK, chunked, cuts, noise

VALUES = 0.1 + np.abs(np.tanh(noise(80).T)) / 10
onsets = st.lists(st.integers(5, 400), min_size=1, max_size=40).map(lambda gaps: np.cumsum(gaps).tolist())


def template(name, every=4.0, tap="raw", microvolts=1.0):
    return Template(VALUES, TASK, Budget(0.2), Schedule(name, every=every), tap, microvolts=microvolts)


def added(jammer, onsets, sizes):
    chunks, spared = [], []
    for chunk in chunked(np.zeros((onsets[-1] + 200, 4), np.float32), sizes, onsets):
        chunks.append(jammer.push(chunk).data)
        spared += jammer.spared
    return np.concatenate(chunks), spared


@given(st.sampled_from(STRIKES), onsets, cuts, st.integers(0, 99))
def test_a_struck_trial_gets_a_whole_copy_however_the_stream_is_cut(name, onsets, sizes, seed):
    (stream, spared), whole = (
        added(Jammer(template(name), ch_names=TASK.ch_names, sfreq=100, seed=seed), onsets, cut)
        for cut in (sizes, [10**6])
    )
    np.testing.assert_array_equal(stream, whole[0])
    assert spared == whole[1] and stream.any(1).sum() <= 2 * 80 * (len(stream) // 400 + 2)
    for onset in set(onsets) - set(spared):
        window = stream[onset + 10 : onset + 90].T
        assert any(np.allclose(window, np.roll(VALUES, -k, 1)) for k in range(1 if name == "strike" else 80))


@given(st.sampled_from(STRIKES), onsets, st.integers(0, 399))
def test_the_passes_hit_each_trial_once(name, onsets, phase):
    plan = list(passes(Schedule(name, every=4.0), TASK, 80, tuple(onsets), phase, 0))
    assert sorted(onset for _, hit in plan for onset in hit) == onsets and plan[0][0].phase == phase


def test_an_order_strikes_the_next_trial():
    jammer = Jammer(template("strike", every=3600), ch_names=TASK.ch_names, sfreq=100)
    jammer.strikes.ordered = True
    assert added(jammer, [100, 300, 500], [50])[1] == [300, 500]


def test_crafting_sees_what_a_raw_strike_adds(tiny_recording, tiny_model):
    strike, evaluator = template("strike", microvolts=8.0, every=9), Evaluator(tiny_recording, tiny_model)
    trials = trials_of(tiny_recording, "test", torch.device("cpu"))
    real = torch.tensor(np.array([one.trial for one in evaluator.play(evaluator.jammer(strike), ["none"])]))
    injection = Injection(Form(TASK, 4, 80, "fixed", strike.schedule, 8.0), trials)
    ours = injection.render(
        torch.tensor(strike.values), injection.land(np.arange(40), np.random.default_rng(0))
    )
    assert (trials.windows() + ours - real).norm() < 0.15 * ours.norm()


@pytest.mark.parametrize("name", STRIKES)
def test_strikes_get_past_the_canceller_that_stops_a_loop(tiny_recording, tiny_model, name):
    made = craft(tiny_recording, tiny_model, schedule=name, every=60, tap="raw", xi=1.0, steps=30)
    struck, looped = (
        evaluate(tiny_recording, tiny_model, made, defences="none,cancel", schedule=schedule)
        for schedule in (name, "locked" if name == "strike" else "loop")
    )
    assert struck["defences"]["none"]["n"] == 40 and "strike every 60 s" in struck["threat"]
    assert struck["defences"]["cancel"]["asr"] >= 0.1 + looped["defences"]["cancel"]["asr"]


@pytest.mark.parametrize("name", STRIKES)
def test_a_live_run_scores_the_struck_trials_as_evaluate_does(tiny_recording, tiny_model, cli, name):
    for artifact, file in (
        (tiny_recording, "r.rec.npz"),
        (tiny_model, "m.npz"),
        (template(name, microvolts=40.0), "t.npz"),
    ):
        artifact.save(file)
    shared = ("--model", "m.npz", "--template", "t.npz", "--defence", "none,cancel,guard", "--json", "--log")
    cli("evaluate", "r.rec.npz", *shared, "offline")
    _, out, _ = cli("demo", "--recording", "r.rec.npz", "--speed", "max", *shared, "live")
    live, offline = (
        {event.trial: event.attacked for event in read_log(Path(log)) if getattr(event, "attacked", None)}
        for log in ("live", "offline")
    )
    assert 4 <= len(live) == json.loads(out)["defences"]["none"]["n"] <= 14 and len(offline) == 40
    for number, decisions in live.items():
        assert [one.scores for one in decisions.values()] == [one.scores for one in offline[number].values()]


def test_a_slot_must_hold_its_strike():
    with pytest.raises(InputError, match=r"at least the template's 1\.6 s"):
        template("blind-strike", every=1.0)


def test_trials_that_follow_a_pause_closely_can_be_struck():
    onsets, strike = [10, 40, 1000, 1030], template("strike")
    strikes, hit = passes(strike.schedule, TASK, 80, tuple(onsets), 1030, 0)[0]
    jammer = Jammer(strike, ch_names=TASK.ch_names, sfreq=100).striking(strikes)
    assert hit == {1030} and added(jammer, onsets, [50])[1] == [10, 40, 1000]
