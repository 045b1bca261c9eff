import json
import warnings
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from stream_uap import InputError, ResultWarning, Template, craft, evaluate, load_recording, train
from stream_uap.core.template import Budget
from stream_uap.defences.admit.masks import draw_masks
from stream_uap.defences.runtime import Session
from tests import tiny
from tests.tiny import TASK


def test_masks_are_fresh_for_each_trial_and_nullify_the_stated_share(tiny_model):
    session, trial = Session(tiny_model, "nullify", 0), tiny.noise(80).T.copy() / 10
    logits = [tuple(session.run(trial, onset)[0]) for onset in (*range(8), 0)]
    assert logits[0] == logits[-1] and len(set(logits)) > 4
    shares = 100 * (1 - draw_masks(500, (28, 28), (20, 4), 0).mean((1, 2)))
    assert (shares.mean(), shares.std()) == pytest.approx((20, 4), abs=0.5)


def test_the_detector_rejects_about_the_stated_share_of_clean_trials(tiny_recording):
    model = train(tiny_recording, defences="reconstruct", false_rejects=0.3, steps=30, device="cpu")
    assert 0.15 < evaluate(tiny_recording, model)["defences"]["reconstruct"]["clean"]["rejected"] < 0.6
    broken = evaluate(tiny_recording, replace(model, settings=model.settings | {"false_rejects": 0.01}))
    assert "reconstruct rejects far more clean trials" in broken["warnings"][0] and "warning: " in str(broken)


def test_the_detector_allows_for_a_recording_that_goes_on_drifting():
    """Without the allowance it rejects over half of these test trials."""
    recording, rng = load_recording("p300.rec.npz"), np.random.default_rng(0)
    signal = recording.signal.astype(np.float32)
    for split, level in (("validation", 0.5), ("test", 0.7)):
        for run in recording.runs_of(split):
            samples = signal[run.start : run.stop]
            samples += level * samples.std() * rng.standard_normal(samples.shape)
    drifting = replace(recording, signal=signal)
    model = train(drifting, defences="reconstruct", steps=200, device="cpu")
    assert evaluate(drifting, model)["defences"]["reconstruct"]["clean"]["rejected"] < 0.05


def test_no_finer_a_quantile_is_claimed_than_the_data_supports(tiny_recording):
    model = train(tiny_recording, defences="reconstruct", false_rejects=1e-5, steps=1, device="cpu")
    assert 1 / 220 < model.settings["false_rejects"] < 1 / 200  # three runs hold 204 windows


@pytest.mark.parametrize("factor", [0.6, 1.4])
def test_weaker_or_stronger_eeg_is_not_rejected(tiny_recording, factor):
    steady = tiny_recording.seen_as(tiny_recording.task.changed(scaling=10))
    model, signal = (
        train(steady, arch="csp", defences="reconstruct", steps=30, device="cpu"),
        steady.signal.copy(),
    )
    signal[steady.runs[-1].start :] *= factor
    summary = evaluate(replace(steady, signal=signal), model)
    assert summary["defences"]["reconstruct"]["clean"]["rejected"] <= 0.1 and "warnings" not in summary


def test_the_test_split_shapes_no_artifact_and_the_seed_fixes_them(tiny_recording, tmp_path):
    test, signal = tiny_recording.runs[-1], tiny_recording.signal.copy()
    signal[test.start :] = tiny.noise(test.stop - test.start, seed=9)
    labels = np.where(tiny_recording.onsets >= test.start, 1 - tiny_recording.labels, tiny_recording.labels)

    def artifacts(recording, seed):
        model = train(recording, defences="admit,guard,cancel", steps=12, seed=seed, device="cpu")
        with warnings.catch_warnings(action="ignore", category=ResultWarning):
            template = craft(recording, model, xi=0.8, steps=12, tap="raw", seed=seed)
        assert template.values.any()
        rates = template.settings["validation_rate"], template.settings["noise_rate"]
        return (
            model.digest,
            model.settings,
            model.validation,
            template.values.tobytes(),
            template.microvolts,
            rates,
        )

    first = artifacts(tiny_recording, 0)
    assert (
        first
        == artifacts(replace(tiny_recording, signal=signal, labels=labels), 0)
        != artifacts(tiny_recording, 1)
    )


def test_a_reused_part_is_what_training_would_give(tiny_recording):
    base, whole = (train(tiny_recording, defences="nullify", steps=5, nullify=(mean, 4)) for mean in (3, 30))
    jobs = set()
    again = train(
        tiny_recording,
        defences="nullify",
        steps=5,
        nullify=(30, 4),
        reuse=base,
        progress=lambda job, *_: jobs.add(job),
    )
    assert again.digest == whole.digest != base.digest and jobs == {"training the nullified classifier"}


def test_only_several_templates_can_rotate(tiny_recording, tiny_model):
    with pytest.raises(InputError, match="craft them with --schedule rotate"):
        evaluate(tiny_recording, tiny_model, np.zeros((4, 80)), schedule="rotate")


@pytest.mark.parametrize("shape", [(4, 7), (4, 333), (50,)])
def test_an_array_of_any_length_is_a_template(tiny_recording, tiny_model, shape):
    summary = evaluate(tiny_recording, tiny_model, np.full(shape, 0.2), defences="none", placements=1)
    assert "L∞ 0.2" in summary["threat"] and summary["spr_db"] == pytest.approx(
        10 * np.log10(1.1 / 0.04), abs=0.6
    )


def test_testing_on_a_training_run_is_refused(tiny_recording, tiny_model):
    runs = (msgspec.structs.replace(tiny_recording.runs[0], split="test"),)
    with pytest.raises(InputError, match="trained on samples of run0"):
        evaluate(replace(tiny_recording, runs=runs), tiny_model)


def test_channels_and_classes_match_by_name(tiny_recording, tiny_model):
    task = msgspec.structs.replace(TASK, ch_names=("PZ", "c4.", "Cz", "C3", "EOG"), classes=("Right", "Left"))
    other = replace(
        tiny_recording,
        task=task,
        signal=tiny_recording.signal[:, [3, 2, 1, 0, 0]],
        labels=1 - tiny_recording.labels,
    )
    template = Template(np.sign(tiny.noise(80).T), TASK, Budget(1.0))
    assert evaluate(other, tiny_model, template) == evaluate(tiny_recording, tiny_model, template)


def test_a_template_for_other_preprocessing_is_refused(tiny_recording, tiny_model):
    template = Template(np.zeros((4, 80)), msgspec.structs.replace(TASK, band=(1, 30)), Budget(0.2))
    with pytest.raises(InputError, match=r"1-30 Hz.*4-40 Hz.*--tap raw"):
        evaluate(tiny_recording, tiny_model, template)


def test_log_ratio_placements_and_lost_trials(tiny_recording, tiny_model, tmp_path):
    signal = tiny_recording.signal.copy()
    signal[tiny_recording.onsets[-3] + 20] = np.nan
    mini = Template(np.full((2, 80), 0.2), TASK, Budget(0.2), layout="floating")
    summary = evaluate(
        replace(tiny_recording, signal=signal), tiny_model, mini, defences="none", log=tmp_path / "log"
    )
    lines = [json.loads(line)["type"] for line in (tmp_path / "log").read_text().splitlines()]
    assert (summary["trials"], summary["lost"], lines.count("trial"), lines.count("lost")) == (39, 1, 39, 1)
    assert summary["spr_db"] == pytest.approx(10 * np.log10(1.1 / 0.02), abs=0.6)
    assert (summary["placements"], summary["over_placements"]["none"]["n"]) == (30, 39)
    assert sum(summary["over_placements"]["none"]["attacked"]["counts"].values()) == 30 * 39
