import re

import numpy as np
import pytest

from stream_uap import InputError, import_recording
from stream_uap.data.readers import layout
from tests.data import made
from tests.data.made import NAMES, ONSETS, OPTIONS, SFREQ, SIGNAL, TRIGGERS, assert_is_the_original

CLEAN = made.table()
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces": CLEAN.replace(",", "  "),
    "padded": CLEAN.replace(",", " , "),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "titles": "Oddball, day 2\nSubject,7,,,\n\n" + CLEAN,
    "comments": "# exported\n" + CLEAN.replace("\n1010.0000", "\n% a pause, perhaps\n1010.0000"),
    "empty rows": CLEAN.replace("\n1010.0000", "\n\n,,,,\n1010.0000") + "\n,,,,\n",
    "upper case": CLEAN.upper(),
    "units in names": "Time (s),Fz (µV),Cz [uV],Pz_uV,Marker\n" + BODY,
    "row of units": HEADER + "\ns,uV,uV,uV,\n" + BODY,
    "row of dashes": HEADER + "\n,-,-,-,-\n" + BODY,
    "row of dashes and a unit": HEADER + "\ns,-,-,-,-\n" + BODY,
    "numpy header": "# " + CLEAN,
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "empty for no marker": CLEAN.replace(",0\n", ",\n"),
    "empty for no marker, and crlf": CLEAN.replace(",0\n", ",\n").replace("\n", "\r\n"),
    "cr alone": CLEAN.replace("\n", "\r"),
    "pandas index": "," + HEADER + "\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "cut in mid-line": CLEAN + "1026.5625,3",
    "milliseconds": re.sub(r"(?m)^([\d.]+)", lambda time: f"{(float(time[1]) + 1.6e9) * 1000:.0f}", CLEAN),
    "time of day": re.sub(r"(?m)^10(\d\d\.\d+)", r"02/01/2024 12:30:\1", CLEAN),
}


def imported(tmp_path, text, **options):
    path = tmp_path / "données 脳波.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return import_recording(path, **OPTIONS | options)


@pytest.mark.parametrize("how", SAVED)
def test_a_table_as_people_save_it(tmp_path, monkeypatch, how):
    monkeypatch.setattr(layout, "BLOCK_CHARACTERS", 50_000)
    recording = imported(tmp_path, SAVED[how])
    assert_is_the_original(recording)
    assert len(recording.signal) == len(SIGNAL)
    assert [name.title() for name in recording.task.ch_names] == NAMES


def test_a_column_of_triggers_is_never_taken_for_eeg_whatever_its_name(tmp_path):
    for header in ("", "a,b,c,answer\n", "0,1,2,3\n", "1,2,3,Marker\n"):
        text = header + re.sub(r"(?m)^[\d.]+,", "", BODY)
        assert_is_the_original(imported(tmp_path, text, sfreq=SFREQ))


def test_markers_on_rows_of_their_own(tmp_path):
    rows = [row.rpartition(",")[0] for row in BODY.split()]
    for onset in ONSETS:
        rows[onset] = f'{rows[onset].split(",")[0]},,,,"seen, {TRIGGERS[onset]}"\n{rows[onset]}'
    text = "\n".join(["TimeStamp,Fz,Cz,Pz,Elements", *rows])
    assert_is_the_original(imported(tmp_path, text, events="seen, 1=a,seen, 2=b"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("\n1010.0000,", "\n1010.0000,x"), r"line 1282: 'x.*column Fz"),
        (CLEAN.replace("\n1010.0000,", "\n1010.0000,1,"), "line 1282: expected 5 cells"),
        (CLEAN.replace("\n1010.0000,", "\n"), "line 1282: expected 5 cells"),
        (CLEAN.replace(".", ","), "semicolons"),
        (SAVED["semicolons"].replace("\n1010,0000;", "\n1.010,0000;"), "line 1282"),
        (CLEAN.replace("Cz", "fz"), "two columns named fz"),
        (re.sub(r"(?m)^([\d.]+),[^,]+", r'\1,"1,234.5"', CLEAN), "line 2: '1,234.5'"),
        (CLEAN.replace("\n1010.0000,", "\n#DIV/0!,"), "line 1282"),
        ("Fz,Cz\n" + "1.5,2.5\n" * 9 + ",\n" * 5 + "1.5,2.5\n", "5 rows of empty cells, from line 11"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("\n".join([HEADER, *BODY.split()[::-1]]), "backwards"),
        (HEADER, "no columns of samples"),
        ("", "empty"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, text)


def test_dropped_rows_cost_the_trial_that_they_touch(tmp_path):
    notes = []
    recording = imported(tmp_path, made.table(np.r_[:1000, 1012 : len(SIGNAL)]), note=notes.append)
    assert recording.onsets.tolist() == [onset for onset in ONSETS if onset != 950]
    assert "12 samples are missing" in notes[0]
    assert "dropped 1 trial(s) with missing samples (NaN or a gap)" in notes


def test_openbci_counter_shows_a_loss_that_its_timestamps_hide(tmp_path):
    lines = [
        f"{n % 256}, {a + 6e4}, {b}, {c}, 0.04, {1.6e12 + n // 8 * 62.5:.0f}, {TRIGGERS[n]}"
        for n, (a, b, c) in enumerate(SIGNAL)
        if n != 1001
    ]
    head = "%Sample Rate = 128 Hz\nSample Index, EXG Channel 0, EXG Channel 1, EXG Channel 2, "
    recording = imported(tmp_path, head + "Accel Channel 0, Timestamp, Marker Channel\n" + "\n".join(lines))
    assert recording.task.n_channels == 3
    assert np.flatnonzero(np.isnan(recording.signal[:, 0])).tolist() == [1001]
    assert recording.onsets.tolist() == [onset for onset in ONSETS if onset != 950]
