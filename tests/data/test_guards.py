"""No verdict rests on a file's unit or on samples that were trained on, and no file is lost."""

import json
from dataclasses import replace

import mne
import msgspec
import numpy as np
import pytest
from scipy.signal import butter, sosfilt

import stream_uap
from stream_uap import InputError, import_recording
from stream_uap.core import leaks
from stream_uap.data.pool import pool
from stream_uap.data.simulate import simulate
from tests.data import made

SESSIONS = [simulate("p300", trials=150, seed=seed) for seed in range(3)]


def arrays(session, gain=1.0, crop=0):
    trig = np.bincount(session.onsets, session.labels + 1, len(session.signal))
    found = {"y": gain * session.gain * session.signal[crop:], "trig": trig[crop:]}
    return found | {"fs": 128, "ch_names": session.task.ch_names}


def imported(files, **options):
    return import_recording(files, paradigm="p300", events="1=target,2=other", **options)


@pytest.fixture(scope="module")
def victim():
    recording = imported(list(map(arrays, SESSIONS)), channels="Cz,Pz,Oz")
    model = stream_uap.train(recording, arch="xdawn")
    return recording, model, stream_uap.craft(recording, model, method="noise", tap="raw")


@pytest.mark.parametrize("gain", [44.7, 0.1, 1e-6])
def test_the_classifier_sees_the_same_numbers_whatever_the_unit(gain):
    plain, other = (imported(arrays(SESSIONS[0], own)) for own in (1, gain))
    np.testing.assert_allclose(
        other.signal / other.task.scaling, plain.signal / plain.task.scaling, rtol=2e-3
    )


def test_the_scaling_is_measured_on_the_training_split_alone():
    louder = imported([arrays(SESSIONS[0]), arrays(SESSIONS[1], 3), arrays(SESSIONS[2], 3)])
    assert louder.task.scaling == imported(arrays(SESSIONS[0]), split="train").task.scaling


def test_data_that_saturates_the_clip_stops_the_command():
    with pytest.raises(InputError, match=r"clips about \d+% of it; import it again without --scaling"):
        imported(arrays(SESSIONS[0], 44.7), scaling=10)
    with pytest.raises(InputError, match="clips about"):
        stream_uap.train(replace(SESSIONS[0], gain=90.0), arch="xdawn")


@pytest.mark.parametrize(("gain", "how"), [(44.7, "larger"), (0.1, "smaller")])
def test_data_far_from_the_training_amplitude_stops_the_command(victim, gain, how):
    other = imported(arrays(SESSIONS[2], gain), split="test")
    with pytest.raises(InputError, match=f"times {how} than the model's training data.*--unit"):
        stream_uap.evaluate(other, victim[1])
    with pytest.raises(InputError, match="one scaling cannot serve both"):
        pool([imported(arrays(SESSIONS[0])), other])


def test_millivolts_under_mains_hum():
    hum = 400 * np.sin(2 * np.pi * 50 * made.TIMES)[:, None]
    found = {"y": (made.SIGNAL + hum) / 1000, "trig": made.TRIGGERS, "fs": made.SFREQ}
    np.testing.assert_allclose(import_recording(found, **made.OPTIONS).signal, made.SIGNAL + hum, atol=1e-3)


def test_hum_that_passes_the_filter_does_not_saturate_the_clip():
    found = arrays(SESSIONS[0])
    found["y"] = found["y"] + 2000 * np.sin(2 * np.pi * 50 / 128 * np.arange(len(found["y"])))[:, None]
    assert np.mean(np.abs(imported(found).trials("train")[0]) >= 5) < 0.01
    with pytest.raises(InputError, match="clips about"):
        imported(found, scaling=10)


def test_microvolts_are_shown_only_where_the_unit_is_known(cli, tmp_path, victim):
    for name, own in zip(("a.rec.npz", "a.model.npz", "a.npz"), victim, strict=True):
        own.save(tmp_path / name)
        assert "µV" not in cli("info", name)[1]
    assert (
        json.loads(cli("margin", "a.rec.npz", "--model", "a.model.npz", "--json")[1])["xi_microvolts"] is None
    )
    known = replace(victim[2], task=imported(arrays(SESSIONS[0]), unit="uV", channels="Cz,Pz,Oz").task)
    assert "µV" in known.threat_model()


def processed(session, how):
    return (found := arrays(session)) | {"y": how(found["y"])}


def filtered(signal):
    return sosfilt(butter(4, (8, 30), "band", fs=128, output="sos"), signal, axis=0)


def shuffled(session):
    """As ready-cut epochs in another order."""
    order = np.random.default_rng(0).permutation(len(session.onsets) - 9)[:40]
    windows = filtered(arrays(session)["y"])[session.onsets[order, None] + np.arange(128)]
    return {"X": windows, "y": session.labels[order] + 1, "fs": 128, "ch_names": session.task.ch_names}


def with_three_seconds(session, other):
    """A filtered session, in which a few trials are the other's."""
    found, theirs = processed(session, filtered), processed(other, filtered)
    for name in ("y", "trig"):
        found[name][2000:2384] = theirs[name][1000:1384]
    return found


AGAIN = {
    "filtered and shuffled": lambda: imported(shuffled(SESSIONS[0]), split="test"),
    "filtered and short": lambda: imported(with_three_seconds(SESSIONS[2], SESSIONS[0]), split="test"),
    "filtered": lambda: imported(processed(SESSIONS[0], filtered), split="test"),
    "re-referenced": lambda: imported(
        processed(SESSIONS[1], lambda y: y - y.mean(1, keepdims=True)), split="test"
    ),
    "inverted": lambda: imported(processed(SESSIONS[0], np.negative)),
    "reversed, with all channels": lambda: imported([arrays(own) for own in SESSIONS[::-1]]),
    "cropped": lambda: imported(arrays(SESSIONS[0], crop=1), split="test"),
    "split in time": lambda: imported(arrays(SESSIONS[1])),
    "in volts": lambda: imported(arrays(SESSIONS[0], 1e-6), split="test"),
    "pooled": lambda: pool([imported(arrays(own)) for own in SESSIONS[::-2]], ["train", "test"]),
}


@pytest.mark.parametrize("how", AGAIN)
def test_training_samples_are_recognised_in_a_test_split(victim, how):
    recording, model, template = victim
    with pytest.raises(InputError, match="the model was trained on samples of"):
        stream_uap.evaluate(AGAIN[how](), model)
    with pytest.raises(InputError, match="the template was crafted on samples of"):
        stream_uap.evaluate(AGAIN[how](), replace(model, seen=()), template)
    assert not leaks.first_seen(recording, ["test"], model.seen)


def test_the_digests_of_version_1_still_guard(victim):
    recording, model, _ = victim
    old = replace(model, seen=tuple(run.digest for run in recording.runs[:2]))
    with pytest.raises(InputError, match="the model was trained"):
        stream_uap.evaluate(imported(list(map(arrays, SESSIONS[::-1])), channels="Cz,Pz,Oz"), old)


def test_stored_landmarks_keep_their_meaning():
    signal = (np.arange(400) ** 2 % 101)[:, None] * np.sin(np.arange(400) / 7)[:, None].round(1)
    task = msgspec.structs.replace(SESSIONS[0].task, ch_names=("Cz",))
    run = msgspec.structs.replace(SESSIONS[0].runs[0], stop=400)
    recording = replace(SESSIONS[0], task=task, signal=signal, runs=(run,))
    assert leaks.seen_in(recording)[-1][:42] == "landmarks:ay/4cyW5SDQLMssOLTV1WslGOwvTz+1d"
    recording = replace(recording, onsets=np.arange(0, 250, 50), labels=np.zeros(5, int))
    assert leaks.seen_in(recording)[-2].endswith("EcOA4DNCPAA8PCBczDwBj2Awfg8=")
    task = msgspec.structs.replace(task, ch_names=("Cz", "Pz", "Oz"))
    recording = replace(recording, task=task, signal=np.hstack([np.roll(signal, by) for by in (0, 9, 31)]))
    assert leaks.seen_in(recording)[-3][54:94] == "MP//AAB/ZH4fAPhHxxjP4D4+PxgEf4f+Dxjg5n4O"


def test_a_crop_is_recognised_although_resampling_gives_it_other_samples(tmp_path):
    imported(arrays(SESSIONS[0]), resample=64, channels="Pz").save(tmp_path / "a.rec.npz")
    others = [imported(arrays(own, crop=1), resample=64, split="test") for own in SESSIONS[:2]]
    seen = leaks.seen_in(stream_uap.load_recording(tmp_path / "a.rec.npz"))
    assert leaks.first_seen(pool(others[::-1]), ["test"], seen).name.startswith("2:")
    assert not leaks.first_seen(others[1], ["test"], seen)


def test_files_in_different_units_get_no_common_scaling():
    with pytest.raises(InputError, match="times larger than the array, so one scaling"):
        imported([arrays(SESSIONS[0]), arrays(SESSIONS[1], 44.7)])


def test_a_crop_of_one_file_cannot_test_another():
    with pytest.raises(InputError, match="same samples"):
        imported([arrays(SESSIONS[0]), arrays(SESSIONS[0], crop=999)], split="train,test")


def test_a_filtered_copy_of_one_file_cannot_test_another():
    files = [arrays(SESSIONS[0]), processed(SESSIONS[0], filtered)]
    with pytest.raises(InputError, match="though filtered or re-referenced"):
        imported(files, split="train,test")
    with pytest.raises(InputError, match="though filtered or re-referenced"):
        imported([files[0], with_three_seconds(SESSIONS[1], SESSIONS[0])], split="train,test")
    windows = SESSIONS[0].onsets[:-9:5, None] + np.arange(128)
    epochs = [{"X": own["y"][windows], "y": np.arange(len(windows)) % 2 + 1, "fs": 128} for own in files]
    with pytest.raises(InputError, match="though filtered or re-referenced"):
        imported(epochs, split="train,test")


@pytest.mark.parametrize("wait", [25, 150])
def test_the_same_stimuli_and_strong_responses_make_no_copy(wait):
    rng, trig = np.random.default_rng(0), np.zeros(300 * wait)
    trig[wait : -5 * wait : wait] = rng.choice([1, 2], 294)
    response = np.convolve(trig == 1, 30 * np.hanning(24))[: len(trig), None] * [0, 1, 0]
    files = [{"y": response + rng.normal(0, 3, response.shape), "trig": trig, "fs": 128} for _ in range(2)]
    assert len(imported(files, split="train,test").labels_of("test")) > 280


def test_overlapping_epochs_in_a_bare_array_are_kept_apart():
    session = SESSIONS[0]
    onsets = session.onsets[session.trials_in(session.runs[0])]
    found = {
        "X": session.signal[onsets[:, None] + np.arange(128)],
        "y": np.arange(len(onsets)) % 2 + 1,
        "fs": 128,
    }
    recording = imported(found)
    numbers = {
        split: [int(run.name.partition("#")[2]) - 1 for run in recording.runs_of(split)]
        for split in ("validation", "test")
    }
    assert onsets[min(numbers["test"])] - onsets[max(numbers["validation"])] > 0.5 * 128


def test_images_that_were_trained_on_are_recognised():
    digits = stream_uap.load_recording("mnist.rec.npz")
    seen, run = leaks.seen_in(digits), digits.runs_of("train")[0]
    again = replace(
        digits, runs=(msgspec.structs.replace(run, start=run.start + 29, split="test", digest="new"),)
    )
    assert leaks.first_seen(again, ["test"], seen) and not leaks.first_seen(digits, ["test"], seen)


def test_classes_recorded_in_blocks_reach_every_split():
    raw = made.raw().set_annotations(mne.Annotations(np.arange(1, 25, 0.25), 0, ["1"] * 48 + ["2"] * 48))
    recording = imported(raw, window=(0, 0.2))
    assert all(set(recording.labels_of(split)) == {0, 1} for split in ("train", "test"))


def test_no_command_replaces_a_file_of_another_kind(cli, tmp_path, victim):
    np.savez(raw := tmp_path / "X.npz", **arrays(SESSIONS[0]))
    before, files = raw.read_bytes(), ("X.rec.npz", "--model", "X.model.npz", "--overwrite")
    victim[0].save(tmp_path / "X.rec.npz")
    victim[1].save(tmp_path / "X.model.npz")
    for _ in range(2):
        code, _, err = cli("craft", *files, "--method", "noise")
        assert (code, "--template X.template.npz" in err) == (0, True)
    for words in (("craft", *files, "--out"), ("evaluate", *files, "--log"), ("audit", *files, "--out")):
        assert "never replaced" in cli(*words, "X.npz")[2]
    with pytest.raises(InputError, match="is no model"):
        victim[1].save(tmp_path / "X.template.npz", overwrite=True)
    assert raw.read_bytes() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("import a.csv --events 1,2 --scaling inf", "scaling must be"),
        (
            "import a.csv --events 1,2 --window 0,1 --window=0,2",
            "--window takes one value, but is given 0,1 and 0,2",
        ),
        ("evaluate mi.rec.npz --model mi.model.npz --model p300.model.npz", "--model takes one value"),
        ("evaluate mi.rec.npz --model mi.model.npz --template mi.npz --gain 1e38", "gain must be"),
    ],
)
def test_an_option_that_makes_no_sense_is_refused(cli, tmp_path, words, cause):
    (tmp_path / "a.csv").write_text(made.table())
    code, _, err = cli(*words.split())
    assert (code, cause in err) == (2, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"resample": "64"}, "resample must be"),
        ({"split": 0.8}, "split must be"),
        ({"labels": np.ones(20)}, "labels must be"),
        ({"chanels": "Cz"}, "did you mean 'channels'"),
        ({"events": np.array([[200, 0, 1], [350, 0, 2]])}, "annotations_from_events"),
    ],
)
def test_an_argument_of_import_with_the_wrong_type_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        made.imported(made.raw(), **options)


def test_a_negative_count_of_placements_is_refused():
    with pytest.raises(InputError, match="placements must be 1 or more"):
        stream_uap.evaluate("p300.rec.npz", "p300.model.npz", "p300.npz", placements=-1)
