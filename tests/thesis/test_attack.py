import json
from dataclasses import replace

import numpy as np
import pytest

from stream_uap import attack, evaluate, train
from stream_uap.core.errors import ResultWarning
from stream_uap.core.score import fooled
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.per_input import METHODS, Method, PerInputAttacker


def crafted(recording, model, name):
    method = Method(method=name, steps=40 if name == "cw" else None)
    rig = Evaluator(recording, model, defences="none", trials=8)
    twins = list(
        zip(rig.play(), rig.play_altered(PerInputAttacker(rig, model, method, device="cpu")), strict=True)
    )
    assert (
        np.mean([fooled(clean.decisions["none"], attacked.decisions["none"]) for clean, attacked in twins])
        >= 0.5
    )
    x, found = np.array([[verdict.trial for verdict in twin] for twin in twins]).swapaxes(0, 1)
    return x, found - x


@pytest.mark.parametrize("name", METHODS)
def test_eeg_is_fooled_and_never_clamped(eeg, eeg_model, name):
    x, added = crafted(eeg, eeg_model, name)
    assert np.median((x + added)[x < -1]) < -1 and np.median((x + added)[x > 2]) > 2
    assert np.linalg.norm(added) < 0.5 * np.linalg.norm(x)
    if name in ("fgsm", "bim"):
        assert np.abs(added).max() == pytest.approx(0.2, abs=1e-5)


@pytest.mark.parametrize("name", METHODS)
def test_images_are_fooled_within_their_bounds(digits, digit_model, name):
    x, added = crafted(digits, digit_model, name)
    assert (x + added).min() > -1e-6 and (x + added).max() < 1 + 1e-6


def test_no_budget_scores_as_evaluate_does(digits, digit_model):
    with pytest.warns(ResultWarning, match="100 of 100 trials unchanged"):
        summary = attack(digits, digit_model, xi=0, against="admit-random", trials=100, seed=3)
    expected = evaluate(digits, digit_model, trials=100, seed=3)
    assert summary.keys() == expected.keys()
    for name, score in summary["defences"].items():
        assert score["asr"] == 0
        assert score["clean"] == score["attacked"] == expected["defences"][name]["clean"]


def test_knowing_more_helps(digits, digit_model):
    def asr(defence, **knows):
        summary = attack(digits, digit_model, method="deepfool", trials=40, **knows)
        return summary["defences"][defence]["asr"]

    substitute = train(digits, steps=50, seed=1)
    assert asr("none", source=substitute) + 0.2 < asr("none")
    assert asr("admit", against="admit", classifier_only=True) + 0.2 < asr("admit", against="admit")


def test_a_damaged_trial_is_lost(eeg, eeg_model):
    signal = eeg.signal.astype(np.float32)
    signal[eeg.onsets[eeg.trials_in(eeg.runs_of("test")[0])][0] + 1] = np.nan
    summary = attack(replace(eeg, signal=signal), eeg_model, trials=20)
    assert (summary["trials"], summary["lost"]) == (19, 1)
    assert summary["spr_db"] > 10  # each later trial still got its own twin


@pytest.fixture
def run(cli, digits, digit_model):
    digits.save("d.rec.npz")
    digit_model.save("d.model.npz")
    return lambda *args: cli("attack", "d.rec.npz", "--model", "d.model.npz", "--trials", 10, *args)


def test_the_command_prints_the_functions_object(run, digits, digit_model):
    code, out, _ = run("--method", "jsma", "--against", "admit-random", "--seed", 2, "--json")
    expected = attack(digits, digit_model, method="jsma", against="admit-random", seed=2, trials=10)
    assert code == 0 and json.loads(out) == expected
    assert "white-box" in run()[1] and "black-box" in run("--source", "d.model.npz")[1]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("--method", "fgms"), "did you mean 'fgsm'"),
        (("--method", "cw", "--xi", 0.1), "has no xi"),
        (("--xi", "nan"), "xi must be"),
        (("--against", "nullify"), "holds no defence"),
        (("--source", "e.model.npz"), "models differ"),
    ],
)
def test_bad_options_are_refused(run, eeg_model, args, message):
    eeg_model.save("e.model.npz")
    code, out, err = run(*args)
    assert (code, out) == (2, "") and message in err
