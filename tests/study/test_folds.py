from dataclasses import replace
from itertools import combinations

import mne
import numpy as np
import pytest

from stream_uap import InputError, import_recording, load_model, load_template
from stream_uap.data.simulate import simulate
from stream_uap.study.folds import cross_subject, within_subject
from tests.study import kit


def covered(recording, split):
    """Which samples a split reads."""
    mask = np.zeros(len(recording.signal), bool)
    for run in recording.runs_of(split):
        mask[run.start : run.stop] = True
    return mask


def onsets(recording, split):
    return [
        n for run in recording.runs_of(split) for n in recording.onsets[recording.trials_in(run)].tolist()
    ]


@pytest.mark.parametrize(("paradigm", "trials", "most_lost"), [("mi", 50, 0), ("p300", 600, 40)])
def test_each_block_tests_once_and_shares_no_sample(paradigm, trials, most_lost):
    recording, tested = simulate(paradigm, trials=trials), []
    for fold in range(1, 6):
        own = within_subject(recording, fold)
        assert sum(covered(own, split).astype(int) for split in ("train", "validation", "test")).max() == 1
        assert len(onsets(own, "train")) / len(onsets(own, "all")) == pytest.approx(0.6, abs=0.02)
        tested += onsets(own, "test")
    assert tested == sorted(set(tested))
    assert trials - len(tested) <= most_lost


def test_the_subject_left_out_is_all_that_tests():
    subjects = [simulate("mi", trials=24, subject=number) for number in range(3)]
    pooled = cross_subject(subjects, 1)
    assert np.array_equal(pooled.signal[covered(pooled, "test")], subjects[1].signal)
    assert [len(onsets(pooled, split)) for split in ("train", "validation", "test")] == [36, 12, 24]


@pytest.mark.parametrize("protocol", ["within", "cross"])
def test_scrambling_the_test_split_changes_no_trained_artifact(tmp_path, protocol):
    first, rng = simulate("p300", trials=150), np.random.default_rng(0)
    simulate("p300", trials=150, subject=1).save(tmp_path / "b.rec.npz")
    tested = covered(within_subject(first, 2), "test") | (protocol == "cross")
    signal, labels = first.signal.copy(), first.labels.copy()
    signal[tested] = rng.permutation(signal[tested])
    labels[tested[first.onsets]] = rng.permutation(labels[tested[first.onsets]])
    table = (
        f'[table.t]\nprotocol = "{protocol}"\nsubject = "a"\nfold = 2\ndefence = "admit"\nagainst = "same"'
    )
    made = []
    for name, own in (("whole", first), ("scrambled", replace(first, signal=signal, labels=labels))):
        own.save(tmp_path / "a.rec.npz", overwrite=True)
        kit.run(tmp_path, table, '[data.d]\nfiles = { a = "a.rec.npz", b = "b.rec.npz" }\n', out=name)
        (model,), (template,) = ((tmp_path / name / kind).iterdir() for kind in ("victims", "templates"))
        made.append((load_model(model).digest, load_template(template).values.tobytes()))
    assert made[0] == made[1]
    assert set(kit.cells(tmp_path / "whole").values()) != set(kit.cells(tmp_path / "scrambled").values())


def epochs(spacing, labels):
    raw = mne.io.RawArray(
        simulate("ern", trials=60).signal.T * 2e-6, mne.create_info(8, 128, "eeg"), verbose="error"
    )
    events = np.column_stack((spacing * np.arange(1, 1 + len(labels)), 0 * labels, labels))
    return import_recording(
        mne.Epochs(raw, events, tmin=0, tmax=1, baseline=None, verbose="error"), paradigm="p300"
    )


@pytest.mark.parametrize("fold", range(1, 6))
def test_overlapping_epochs_share_no_sample_between_a_folds_splits(fold):
    own = within_subject(epochs(125, np.arange(60) % 2), fold)
    numbers = [
        [int(run.name.partition("#")[2]) for run in own.runs_of(split)]
        for split in ("train", "validation", "test")
    ]
    assert all(np.abs(np.subtract.outer(*pair)).min() > 1 for pair in combinations(numbers, 2))


@pytest.mark.parametrize("fold", range(1, 6))
def test_every_fold_holds_classes_that_were_recorded_in_blocks(fold):
    stream = simulate("mi", trials=60)
    for recording in (epochs(150, np.repeat([0, 1], 30)), replace(stream, labels=np.sort(stream.labels))):
        own = within_subject(recording, fold)
        assert all(
            set(own.labels_of(split)) == set(recording.labels) for split in ("train", "validation", "test")
        )


def test_one_file_under_two_subjects_is_refused(tmp_path):
    whole = simulate("p300", trials=150)
    whole.save(tmp_path / "a.rec.npz")
    within_subject(whole, 1).save(tmp_path / "b.rec.npz")
    with pytest.raises(InputError, match="shares samples with subject a"):
        kit.run(
            tmp_path,
            '[table.t]\nprotocol = "cross"',
            '[data.d]\nfiles = { a = "a.rec.npz", b = "b.rec.npz" }\n',
        )
