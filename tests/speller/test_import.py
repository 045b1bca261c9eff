import numpy as np
import pytest

import stream_uap
from stream_uap import InputError
from stream_uap.core.speller.words import meant_in


@pytest.fixture
def arrays(speller):
    """The simulated session as a lab would save it."""
    trig, code = np.zeros((2, len(speller.signal)))
    trig[speller.onsets], code[speller.onsets] = 1 + speller.labels, speller.speller.codes
    return {"eeg": speller.signal * speller.gain, "trig": trig, "code": code, "fs": 128}


def imported(arrays, **options):
    usual = {"triggers": "trig", "events": "1=target,2=other", "grid": "6x6", "note": lambda line: None}
    return stream_uap.import_recording(arrays, **usual | options)


def test_codes_and_characters_are_kept_and_no_split_cuts_a_character(arrays, speller, tmp_path):
    imported(arrays, codes="CODE").save(tmp_path / "r.rec.npz")
    found = stream_uap.load_recording(tmp_path / "r.rec.npz")
    assert found.grid == speller.grid and np.array_equal(found.speller.codes, speller.speller.codes)
    assert [meant_in(found, split) for split in ("train", "validation", "test")] == ["QUICKJU", "H", "ELP"]
    assert {cue.flash.total for chunk in found.chunks("all") for cue in chunk.cues} == {180}


@pytest.mark.parametrize("events", ["1=target,2=other", "2=other,1=target"])
def test_on_the_smallest_grid_the_target_is_known_by_its_name(events):
    """There half of the flashes are targets, and the others also cross at a cell."""
    rng, onsets = np.random.default_rng(0), 200 + 32 * np.arange(600)
    codes = 1 + rng.permuted(np.tile(np.arange(4), (150, 1)), axis=1).ravel()
    eeg, (trig, code) = rng.normal(0, 10, (19600, 4)), np.zeros((2, 19600))
    trig[onsets], code[onsets] = 2 - np.isin(codes, (1, 3)), codes
    eeg[onsets[np.isin(codes, (1, 3)), None] + np.arange(35, 50)] += 10
    arrays, options = {"eeg": eeg, "trig": trig, "code": code, "fs": 128}, {"codes": "code", "repeats": 15}
    recording = imported(arrays, events=events, grid="2x2", **options)
    model = stream_uap.train(recording, defences="witness", arch="linear", device="cpu")
    scores = stream_uap.evaluate(recording, model)["defences"].values()
    assert [set(score["speller"]["clean"]["typed"]) for score in scores] == [{"A"}, {"A"}]
    with pytest.raises(InputError, match="target and another"):
        imported(arrays, events="1=hit,2=miss", grid="2x2", **options)


def test_assigned_codes_agree_with_the_labels_and_say_so(arrays):
    arrays["eeg"][2000:2010] = np.nan  # trials that are dropped shift no round
    found, again = imported(arrays), imported(arrays)
    assert found.grid.assigned and np.array_equal(found.speller.codes, again.speller.codes)
    assert len(found.onsets) < len(found.speller.onsets)
    assert (np.sort(found.speller.codes.reshape(-1, 12)) == np.arange(1, 13)).all()
    assert len(meant := meant_in(found, "all")) == 11 and set(meant) <= set(found.grid.characters)


def test_whole_characters_of_the_training_files_validate(arrays):
    other = arrays | {"eeg": arrays["eeg"][::-1].copy()}
    found = imported([arrays, other], codes="code", split="train,test")
    assert [meant_in(found, split) for split in ("train", "validation")] == ["QUICKJUHE", "LP"]


def test_pooling_keeps_the_characters_apart(arrays):
    one = imported(arrays, codes="code")
    other = imported(arrays | {"eeg": arrays["eeg"][::-1].copy()})
    pooled = stream_uap.import_recording([one, other])
    assert meant_in(pooled, "test") == "ELP" + meant_in(other, "test") and pooled.grid.assigned


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grid": "8x8"}, "16 flashes with 2 targets"),
        ({"grid": "8x8", "codes": "code"}, "codes 1 to 16"),
        ({"grid": "3x9", "codes": "code"}, "one column and one row"),
        ({"codes": "code", "repeats": 12}, "one column and one row"),
        ({"codes": "lines"}, "no numbers called 'lines'"),
        ({"grid": None, "codes": "code"}, "--grid"),
        ({"paradigm": "mi"}, "paradigm p300"),
    ],
)
def test_what_is_no_such_speller_is_refused(arrays, options, cause):
    with pytest.raises(InputError, match=cause):
        imported(arrays, **options)


def test_the_competitions_files_hold_their_words(real_data):
    files = sorted((real_data / "p300_bcic2_iib").glob("*.mat"))
    options = {"triggers": "Flashing", "labels": "StimulusType", "events": "1=target,0=other", "sfreq": 240}
    assert meant_in(imported(files, codes="StimulusCode", **options), "all") == "CATDOGHATHAT"
