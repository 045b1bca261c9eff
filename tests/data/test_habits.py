"""The same session, as other laboratories' programs and ports write it."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from stream_uap import InputError
from stream_uap.data.channels import kinds_of
from stream_uap.data.markers import Events
from tests.data import made
from tests.data.made import (
    CODES,
    EEG,
    ONSETS,
    SFREQ,
    SIGNAL,
    STEPS,
    TIMES,
    TRIGGERS,
    assert_is_the_original,
    imported,
)

SECONDS = ONSETS / SFREQ
KEPT = np.r_[:332, 348 : len(SIGNAL)]  # four packets of four are lost between two trials
PULSES = np.convolve(TRIGGERS, np.ones(5, int))[STEPS]
UNLABELLED = {"y": SIGNAL, "trig": 7 * (TRIGGERS > 0), "fs": SFREQ}


def assert_on_their_samples(recording):
    np.testing.assert_allclose(recording.signal[recording.onsets], SIGNAL[ONSETS], atol=0.01)
    assert recording.labels.tolist() == (CODES - 1).tolist()


@pytest.fixture
def events(tmp_path):
    return made.csv(tmp_path / "e.csv", {"onset": SECONDS, "label": CODES})


@pytest.mark.parametrize(
    "names", [["T7", "Cz", "T8"], ["T3-T5", "eeg.t7", "EEG left ear"], ["T7 clean", "x", "y"]]
)
def test_a_temporal_electrode_is_no_clock(tmp_path, names):
    columns = dict(zip(names, SIGNAL.T, strict=True)) | {"Marker": TRIGGERS}
    assert_is_the_original(imported(made.csv(tmp_path / "a.csv", columns), sfreq=SFREQ))


def test_other_sensors_among_channels_without_electrodes_names():
    assert kinds_of(["left", "HR", "SpO2", "Photodiode", "Mag_x"]) == ["eeg"] + ["misc"] * 4
    assert kinds_of(["left", "M1"], behaviours=[None, "flat"]) == ["eeg", "eeg"]


@pytest.mark.parametrize(
    ("column", "rows"),
    [
        ({"Packet": (STEPS + 4) // 4 % 256}, KEPT),
        ({"SourceTime": np.rint(STEPS // 6 * 25.2) % 2**16}, STEPS),
        ({"Zeit": np.rint(STEPS * 1000 / 256)}, STEPS),
        ({"N": (8000 + STEPS) % 10_000}, KEPT),
        ({"N": STEPS}, np.r_[:344, 332 : len(SIGNAL)]),
        ({"millis": np.rint(STEPS * 1000 / SFREQ)}, KEPT),
        (
            {
                "Sample": STEPS
                - np.maximum.accumulate(STEPS * np.isin(STEPS, [90, 500, 700, 1500, 2200, 2900]))
            },
            STEPS,
        ),
    ],
    ids=[
        "of packets",
        "a packet's time",
        "uneven steps",
        "wraps once",
        "a packet twice",
        "milliseconds",
        "starts anew",
    ],
)
def test_counters(tmp_path, events, column, rows):
    path = made.csv(tmp_path / "a.csv", {name: own[rows] for name, own in (EEG | column).items()})
    assert_on_their_samples(imported(path, sfreq=SFREQ, triggers=events))


@pytest.mark.parametrize("axis", [{"n": STEPS[KEPT]}, {"stamps": TIMES[KEPT]}])
def test_a_counter_or_a_clock_in_an_array_of_its_own(events, axis):
    assert_on_their_samples(imported({"x": SIGNAL[KEPT], "fs": SFREQ} | axis, triggers=events))


@pytest.mark.parametrize(
    "above", ["Heart rate: 70\nrate 128", "Start time:10:00\nfs=128", "Sample rate: 0.128 kHz"]
)
def test_only_a_sampling_rate_is_taken_for_one(tmp_path, above):
    assert_is_the_original(
        imported(made.csv(tmp_path / "a.csv", EEG | {"Marker": TRIGGERS}, above=f"{above}\n"))
    )


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ([0, 1, 1, 3, 3, 3, 3, 1, 1, 0], {1: "3"}),
        ([0, 1, 3, 7, 7, 7, 3, 1, 0], {1: "7"}),
        ([0, 1, 1, 0, 1, 3, 0, 3, 1, 0], {1: "1", 4: "3", 7: "3"}),
        ([0, 1, 1, 0, 256, 256, 257, 257, 256, 256, 0], {1: "1", 4: "256", 6: "1"}),
        ([0, 768, 768, 769, 769, 770, 770, 0], {1: "768", 3: "769", 5: "770"}),
    ],
)
def test_slow_lines_short_pulses_and_a_key_that_is_held(values, found):
    events = Events.of_channel(np.array(values))
    assert dict(zip(events.onsets, events.codes, strict=True)) == found


def test_a_label_on_every_row_keeps_two_trials_of_one_class_apart(tmp_path):
    numbers = np.cumsum(TRIGGERS > 0)
    columns = EEG | {"Trial": numbers, "Label": np.r_[0, CODES][numbers]}
    assert_is_the_original(imported(made.csv(tmp_path / "a.csv", columns), sfreq=SFREQ))


def test_a_trigger_with_noise_on_it(tmp_path):
    path = made.csv(
        tmp_path / "a.csv", {"time": TIMES} | EEG | {"Trigger": (PULSES + SIGNAL[:, 0] / 1e3).round(3)}
    )
    assert_is_the_original(imported(path))


@pytest.mark.parametrize("between", ":;| ")
def test_small_codes_that_share_a_row(tmp_path, between):
    cells = np.where(TRIGGERS, TRIGGERS, "").astype(object)
    cells[ONSETS[::3]] += f"{between}9"
    assert_is_the_original(imported(made.csv(tmp_path / "a.csv", {"time": TIMES} | EEG | {"Event": cells})))


def test_markers_without_a_type_from_a_program_that_was_restarted(tmp_path):
    halves = [("cues", "", 100, TIMES[ONSETS[half]], CODES[half, None], ["m"]) for half in np.s_[:10, 10:]]
    assert_is_the_original(
        imported(made.xdf(tmp_path / "a.xdf", *halves, ("amp", "EEG", SFREQ, TIMES, SIGNAL)))
    )


def test_pauses_in_an_edf_that_calls_itself_continuous(tmp_path):
    starts = np.arange(27) + 3 * (np.arange(27) >= 5)
    marks = [(at + 3 * (at >= 5), b"%d" % code) for at, code in zip(SECONDS, CODES, strict=True)]
    path = made.edf(tmp_path / "a.edf", EEG, marks=marks, starts=starts)
    path.write_bytes(path.read_bytes().replace(b"EDF+D", b"EDF+C"))
    assert_on_their_samples(imported(path, window=(0, 0.05)))


@pytest.mark.parametrize(
    "columns",
    [
        {"time_end": SECONDS + 1, "time_start": SECONDS, "label": CODES},
        {"onset (samples)": ONSETS, "label": CODES},
        {"timestamp": np.rint((1.7e9 + SECONDS) * 1e3), "label": CODES},
        {"latency": SECONDS, "type": np.array(["a", "b"])[CODES - 1], "marker_value": CODES},
        [SECONDS, 0 * CODES, CODES],
    ],
    ids=["start and end", "samples", "unix milliseconds", "word and number", "no header"],
)
def test_side_cars(tmp_path, columns):
    path = made.csv(tmp_path / "a.csv", {"time": 1.7e9 + STEPS / SFREQ} | EEG)
    assert_is_the_original(imported(path, triggers=made.csv(tmp_path / "e.csv", columns)))


def test_onsets_under_an_unknown_title_are_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="head one `onset`"):
        imported(UNLABELLED, triggers=made.csv(tmp_path / "e.csv", {"Zeit": SECONDS + 0.3, "label": CODES}))


def test_reaction_times_in_milliseconds_are_no_onsets(tmp_path):
    columns = {"label": CODES, "latency": np.random.default_rng(0).integers(300, 900, 20)}
    assert_is_the_original(imported(UNLABELLED, triggers=made.csv(tmp_path / "e.csv", columns)))


def test_sample_numbers_beside_a_file_that_starts_late(tmp_path):
    path = made.csv(tmp_path / "e.csv", {"sample": 100 + ONSETS, "label": CODES})
    with pytest.raises(InputError, match="--onsets counter"):
        imported(made.raw(first_samp=100), triggers=path)
    assert_is_the_original(imported(made.raw(first_samp=100), triggers=path, onsets="counter"))


def test_labels_that_were_sorted_or_leave_a_doubt(tmp_path):
    path = tmp_path / "labels.csv"
    pd.DataFrame({"onset": SECONDS, "label": CODES}).sort_values("label").to_csv(path, index=False)
    assert_is_the_original(imported(UNLABELLED, labels=path))
    with pytest.raises(InputError, match="column 2 or column 3"):
        imported(UNLABELLED, labels=made.csv(path, [np.arange(20), CODES, CODES[::-1]]))
    pd.Series(CODES - 1).to_csv(path, index=False)
    with pytest.raises(InputError, match="header that pandas writes"):
        imported(UNLABELLED, labels=path, events="0,1")


def test_bids_side_cars_that_serve_several_runs(tmp_path):
    (folder := tmp_path / "sub-1" / "eeg").mkdir(parents=True)
    made.raw().save(path := folder / "sub-1_task-x_run-1_eeg.fif", verbose="error")
    (tmp_path / "task-x_channels.tsv").write_text("name\ttype\nFz\tEOG\n")
    (folder / "sub-1_task-y_channels.tsv").write_text("name\ttype\nCz\tEOG\n")
    assert imported(path).task.ch_names == ("Cz", "Pz")


def test_fieldtrip_with_a_header_and_several_columns_of_trialinfo(tmp_path):
    cells = np.empty((2, 20), object)
    for at, onset in enumerate(ONSETS):
        cells[:, at] = SIGNAL[onset : onset + 100].T, np.arange(100) / SFREQ
    fields = {"hdr": {"Fs": 512}, "trial": cells[0], "time": cells[1], "fsample": SFREQ}
    savemat(path := tmp_path / "a.mat", {"data": fields | {"trialinfo": np.column_stack((SECONDS, CODES))}})
    assert_on_their_samples(recording := imported(path))
    assert recording.task.sfreq == SFREQ
    cells[1, 3] -= 0.25
    savemat(path, {"data": fields})
    with pytest.raises(InputError, match="differ in length or start"):
        imported(path)


def test_enobio(tmp_path):
    """Blocks of five samples, each led by the accelerometer's three values."""
    count, montage = 3455, "".join(f"<Channel>{name}</Channel>" for name in EEG)
    header = (
        "<nedf><NEDFversion>1.4</NEDFversion><NumberOfChannelsOfAccelerometer>3</NumberOfChannelsOfAccelerometer>"
        f"<EEGSettings><TotalNumberOfChannels>3</TotalNumberOfChannels><EEGSamplingRate>{SFREQ}</EEGSamplingRate>"
        f"<EEGMontage>{montage}</EEGMontage><NumberOfRecordsOfEEG>{count}</NumberOfRecordsOfEEG></EEGSettings></nedf>"
    )
    whole = np.rint(np.column_stack((SIGNAL * 2.5e-6 * 2**23, TRIGGERS))[:count]).astype(">i4")
    blocks = np.delete(whole.view("u1"), [0, 4, 8], axis=1).reshape(count // 5, -1)
    (path := tmp_path / "a.nedf").write_bytes(
        header.encode().ljust(10240, b"\0") + np.pad(blocks, ((0, 0), (6, 0))).tobytes()
    )
    recording = imported(path)
    np.testing.assert_allclose(recording.signal, SIGNAL[:count], atol=0.03)
    assert recording.onsets.tolist() == ONSETS.tolist()


def test_info_suggests_no_import_of_a_table_of_events(cli, tmp_path):
    made.csv(tmp_path / "e.csv", {"timestamp": 1.7e9 + SECONDS, "latency": SECONDS, "marker": CODES})
    code, _, err = cli("info", "e.csv")
    assert not code and "next:" not in err


def test_the_same_value_twice_is_no_conflict(cli, tmp_path):
    (tmp_path / "a.csv").write_text(made.table())
    assert not cli("info", "a.csv", "--sfreq", "128", "--json", "--sfreq=128")[0]
