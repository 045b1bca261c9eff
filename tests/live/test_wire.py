import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import sosfilt, sosfilt_zi

from stream_uap.core import preprocess, sections
from stream_uap.core.chunk import UNLABELLED, Chunk, Cue
from stream_uap.core.errors import InputError
from stream_uap.core.preprocess import BandPass
from stream_uap.live.node import check_rig
from stream_uap.live.transport import address, wire
from stream_uap.live.transport.address import Address, parse_url
from tests.live import kit

LABELS = [0, 1, 2, UNLABELLED]
RECORDING = kit.recording(seconds=3, runs=3)


def on_the_wire(chunks):
    rows, onsets = [], 0
    for chunk in chunks:
        rows.append(wire.encode(chunk, onsets, 3))
        onsets += len(chunk.cues)
    return np.concatenate(rows)


def by_sample(chunks):
    return {
        chunk.start + at: (
            row.tobytes(),
            chunk.run_start,
            [c for c in chunk.cues if c.onset == chunk.start + at],
        )
        for chunk in chunks
        for at, row in enumerate(chunk.data)
    }


@given(st.integers(1, 400), st.integers(1, 900), st.integers(0, 899), st.integers(0, 200))
def test_samples_runs_and_trial_numbers_survive_any_chunking_and_any_gap(sent, pulled, gap_start, gap_length):
    chunks = list(RECORDING.chunks("test", sent))
    gap = range(gap_start, min(900, gap_start + gap_length))
    rows = np.delete(on_the_wire(chunks), gap, axis=0)
    heard = [c for low in range(0, len(rows), pulled) for c in wire.decode(rows[low : low + pulled], LABELS)]
    assert by_sample(heard) == {index: it for index, it in by_sample(chunks).items() if index not in gap}


def test_labels_are_mapped_and_an_unlabelled_trial_is_still_marked():
    start = 2**40
    cues = (Cue(0, start, 0), Cue(1, start + 1, UNLABELLED))
    rows = on_the_wire([Chunk(start, np.zeros((3, 2), np.float32), 0, cues)])
    assert rows[:, wire.STIM].tolist() == [1, 4, 0]
    assert wire.decode(rows, [2, 1, 0, UNLABELLED])[0].cues == (Cue(0, start, 2), cues[1])


@pytest.mark.parametrize("kernel", [sections.filter_in_place, sections.through_sosfilt])
def test_the_filter_kernel_is_scipys_public_filter(kernel, monkeypatch):
    monkeypatch.setattr(preprocess, "filter_in_place", kernel)
    band, data = BandPass((4, 40), 100), RECORDING.signal
    expected, _ = sosfilt(band.sos, data.T, zi=sosfilt_zi(band.sos)[:, None] * data[0, :, None])
    assert np.array_equal(np.concatenate([band.push(part) for part in np.array_split(data, 7)]), expected.T)


@pytest.mark.parametrize("name", ["", "a/b", "#", "a+", "x' or '1", "..", "a\n", "é", "a" * 65])
def test_a_rig_name_cannot_change_a_query_a_topic_or_a_path(name):
    with pytest.raises(InputError, match="rig's name"):
        check_rig(name)


def test_broker_urls_never_show_their_password():
    assert parse_url("localhost") == Address("localhost", 1883)
    address = parse_url("mqtt://me:s%40cret@127.0.0.1:99")
    assert (address.password, str(address)) == ("s@cret", "127.0.0.1:99")
    for url in ("http://me:secret@localhost", "mqtt://me:secret@localhost:port", "mqtt://"):
        with pytest.raises(
            InputError, match=r"^--broker must look like mqtt://HOST:PORT or mqtts://HOST:PORT$"
        ):
            parse_url(url)


def test_a_node_looks_for_a_broker_without_a_folder_to_write_in(tmp_path, monkeypatch):
    (blocked := tmp_path / "file").touch()
    monkeypatch.setattr(address.platformdirs, "user_cache_path", lambda name: blocked / name)
    assert address.read_note(address.note_path("rig")) is None
