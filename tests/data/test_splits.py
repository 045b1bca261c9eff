from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_uap import InputError, import_recording, load_recording
from stream_uap.core import archive
from stream_uap.data import buffer, images, splits
from stream_uap.data.importing.importer import playable
from stream_uap.data.pool import pool
from stream_uap.data.simulate import simulate
from stream_uap.data.splits import IN_ORDER
from tests.data import made


@pytest.mark.parametrize(
    ("count", "shares"), [(3, [1, 1, 1]), (5, [2, 1, 2]), (6, [3, 1, 2]), (10, [6, 1, 3])]
)
def test_runs_are_split_in_order(count, shares):
    assert splits.by_run(count) == np.repeat(IN_ORDER, shares).tolist()


@given(
    st.integers(0, 99),
    st.sampled_from([(0, 1), (-0.3, 0.5), (0.5, 2.5)]),
    st.integers(1, 2),
    st.integers(20, 400),
)
def test_a_split_in_time_leaves_a_gap_that_no_trial_touches(seed, window, n_files, spacing):
    rng = np.random.default_rng(seed)
    files = []
    for _ in range(n_files):
        onsets = 100 + np.cumsum(rng.integers(spacing, 2 * spacing, 150))
        triggers = np.bincount(onsets, 1 + np.arange(150) % 2, onsets[-1] + 300)
        files.append({"y": rng.normal(0, 10, (len(triggers), 2)), "trig": triggers, "fs": 100})
    recording = import_recording(files, paradigm="p300", events="1,2", window=window, note=lambda line: None)
    onsets = {
        split: np.concatenate(
            [recording.onsets[recording.trials_in(run)] for run in recording.runs_of(split)]
        )
        for split in IN_ORDER
    }
    assert sum(map(len, onsets.values())) == len(recording.onsets)
    assert len(onsets["test"]) == 45 * n_files
    assert all(first.stop <= second.start for first, second in pairwise(recording.runs))
    for first, second in pairwise(onsets.values()):
        assert second.min() - first.max() >= recording.task.n_times + 100


@pytest.mark.parametrize("copies", [2, 3])
def test_the_same_file_cannot_train_and_test(copies):
    with pytest.raises(InputError, match="same samples"):
        import_recording([made.raw()] * copies, paradigm="p300", events="1,2")


def test_pooling_keeps_each_subjects_trials(tmp_path):
    subjects = [simulate("ern", trials=30, subject=subject) for subject in range(3)]
    pooled = pool(subjects, ["fit", "fit", "test"])
    assert pooled.simulated
    assert len(pooled.labels_of("train")) + len(pooled.labels_of("validation")) == 60
    for ours, theirs in zip(pooled.chunks("test"), subjects[2].chunks("all"), strict=True):
        assert (ours.cues, ours.data.tobytes()) == (theirs.cues, theirs.data.tobytes())
    with pytest.raises(InputError, match="same samples"):
        pool(subjects[:1] * 2, ["train", "test"])


def test_pooling_matches_channels_and_classes_by_name():
    first = import_recording(made.raw(made.SIGNAL[::-1]), **made.OPTIONS)
    second = import_recording(
        made.raw(), channels="Pz,Cz,Fz", **made.OPTIONS | {"events": "2=other,1=target"}
    )
    pooled = pool([first, second], ["train", "test"])
    np.testing.assert_allclose(pooled.signal[len(made.SIGNAL) :], made.SIGNAL, atol=1e-3)
    assert pooled.labels_of("test").tolist() == first.labels.tolist()


def test_a_long_signal_is_mapped_and_its_damage_is_still_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAPPED_BYTES", 1000)
    for module in (archive, buffer):
        monkeypatch.setattr(module, "BLOCK_BYTES", 5000)
    path = tmp_path / "a.rec.npz"
    import_recording(made.raw(), **made.OPTIONS).save(path)
    loaded = load_recording(path)
    assert isinstance(loaded.signal.base, np.memmap)
    made.assert_is_the_original(loaded)
    with np.load(path) as arrays:
        assert loaded.runs[0].digest == archive.digest(arrays["signal"])
    damaged = bytearray(path.read_bytes())
    damaged[20_000] ^= 1
    (tmp_path / "b.rec.npz").write_bytes(damaged)
    with pytest.raises(InputError, match="damaged"):
        load_recording(tmp_path / "b.rec.npz")


def test_images_in_any_order_come_back_as_trials(tmp_path):
    rng = np.random.default_rng(0)
    pictures, labels = rng.integers(0, 256, (70, 28, 28)), rng.integers(0, 3, 70)
    files = [
        made.idx(tmp_path / "t10k-labels-idx1-ubyte", labels[60:]),
        made.idx(tmp_path / "train-images-idx3-ubyte.gz", pictures[:60]),
        made.idx(tmp_path / "t10k-images-idx3-ubyte.gz", pictures[60:]),
        made.idx(tmp_path / "train-labels-idx1-ubyte", labels[:60]),
    ]
    recording = import_recording(files)
    assert [len(recording.labels_of(split)) for split in IN_ORDER] == [50, 10, 10]
    assert (recording.task.n_times, recording.onsets[1]) == (28, 29)
    (chunk,) = images.subset(recording, train=5, validation=2, test=3).chunks("test")
    assert [cue.label for cue in chunk.cues] == labels[60:63].tolist()
    np.testing.assert_allclose(chunk.data[29:57].T, pictures[61] / 255, atol=1e-6)
    assert len(import_recording(files[1::2]).labels_of("test")) == 18
    made.idx(tmp_path / "t10k-labels-idx1-ubyte.gz", labels[60:])
    assert playable(files[2]).labels_of("test").tolist() == labels[60:].tolist()
    with pytest.raises(InputError, match="pairs"):
        import_recording(files[:3])
