import json
import shlex
import zipfile

import mne
import numpy as np
import pytest
from numpy.lib import format as npy

from stream_uap import Model, Template, load_recording
from stream_uap.core.template import Budget
from tests.data import made

EVENTS = ("--paradigm", "p300", "--events", "1=target,2=other")


@pytest.fixture
def table(tmp_path):
    (tmp_path / "my run.csv").write_text(made.table())
    return "my run.csv"


def test_without_events_import_shows_a_command_that_works(cli, table, tmp_path):
    code, out, err = cli("import", table, "--window", "0,0.5")
    assert (code, "1 x8, 2 x12" in out, list(tmp_path.glob("*.npz"))) == (2, True, [])
    assert cli(*shlex.split(err.splitlines()[-1])[1:])[0] == 0
    assert load_recording("my run.rec.npz").task.n_times == 64


def test_options_reach_the_task_and_nothing_is_overwritten(cli, table):
    own = ("--band", "none", "--scaling", "10", "--clip", "3", "--window", "-0.25,0.5", "--resample", "64")
    facts = json.loads(cli("import", table, *EVENTS, *own, "--json")[1])
    assert [facts[key] for key in ("band", "scaling", "clip", "window", "sfreq")] == [
        None,
        10,
        3,
        [-0.25, 0.5],
        64,
    ]
    assert json.loads(cli("info", "my run.rec.npz", "--json")[1]) == facts
    assert "--overwrite" in cli("import", table, *EVENTS)[2]
    assert "also an input" in cli("import", table, *EVENTS, "--out", table, "--overwrite")[2]


def test_a_pool_is_named_after_its_first_recording_and_takes_no_options_of_files(cli, table, tmp_path):
    cli("import", table, *EVENTS)
    assert "--unit does not apply" in cli("import", "my run.rec.npz", "--unit", "uV")[2]
    assert cli("import", "my run.rec.npz", "--split", "test")[0] == 0
    assert (tmp_path / "my run-pooled.rec.npz").is_file()


def test_a_file_of_events_among_the_signals_is_named(cli, tmp_path):
    made.raw().save(tmp_path / "a_raw.fif", verbose="error")
    mne.write_events(tmp_path / "a-eve.fif", np.array([[200, 0, 1]]), verbose="error")
    assert "a-eve.fif holds only events" in cli("import", "a-eve.fif", "a_raw.fif", *EVENTS)[2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--events", "target=1,other=2"), "the code comes first, as in 1=target"),
        (("--events", "1=target", "2=other"), "with commas and no spaces"),
        (("--events", "3=x"), "the events are '1', '2'"),
        (("--events", "1=a,1=b"), "cannot be both"),
        (("--events", "1=a,2"), "CODE=CLASS"),
        ((*EVENTS, "--channels", "Oz"), "has no channel Oz"),
        ((*EVENTS, "--window", "1,0"), "window must be"),
        ((*EVENTS, "--window", "0,60"), "no trial is left"),
        ((*EVENTS, "--band", "1,90"), "half the rate"),
        ((*EVENTS, "--triggers", "nothing"), "choose from Marker"),
        ((*EVENTS, "--split", "train,test"), "expected 1"),
        ((*EVENTS, "--resample", "0"), "expected a rate"),
        ((*EVENTS, "--sfreq", "nan"), "sfreq must be"),
        ((*EVENTS, "--names", "a,b"), "has 3 channels"),
    ],
)
def test_a_wrong_option_gets_one_line(cli, table, words, cause):
    code, _, err = cli("import", table, *words)
    assert (code, len(err.splitlines())) == (2, 1)
    assert cause in err


@pytest.mark.parametrize(
    "suffix",
    [".edf", ".bdf", ".fif", ".vhdr", ".set", ".xdf", ".mat", ".npz", ".npy", ".csv", "-ubyte", ".doc"],
)
def test_a_file_of_something_else_gets_one_line(cli, tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_bytes(np.random.default_rng(0).bytes(3000))
    code, out, err = cli("info", tmp_path / f"a{suffix}")
    assert (code, out, len(err.splitlines())) == (2, "", 1)


def test_a_declared_size_past_the_limit_is_refused(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as members, members.open("y.npy", "w") as member:
        npy.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (2**33, 8)})
    (tmp_path / "a-ubyte").write_bytes(b"\0\0\x08\x03" + b"\x7f\0\0\0" + b"\0\0\0\x1c" * 2)
    for name in ("a.npz", "a-ubyte"):
        assert "the limit is 16 GiB" in cli("info", name)[2]


def test_info_on_a_model_and_a_template(cli, table):
    cli("import", table, *EVENTS)
    task = load_recording("my run.rec.npz").task
    Model(
        task, "eegnet", {"none": ("plain",)}, {"w": np.ones(5)}, {"none": b"x"}, validation={"none": 0.75}
    ).save("m.npz")
    Template(np.full((3, 128), 0.1), task, Budget(0.2)).save("t.npz")
    assert "none 75.0%" in cli("info", "m.npz")[1]
    assert "3 x 128, of norm 0.1" in cli("info", "t.npz")[1]
    assert json.loads(cli("info", "m.npz", "--json")[1])["defences"] == ["none"]
    assert json.loads(cli("info", "t.npz", "--json")[1])["budget"] == {"xi": 0.2, "norm": "inf"}


def test_a_files_text_cannot_drive_the_terminal(cli, tmp_path):
    (tmp_path / "a.csv").write_text(
        made.table().replace("Fz", "\x1b[2J[bold]").replace(",1\n", ",\x1b]0;x\x07\n")
    )
    _, out, err = cli("info", "a.csv")
    assert "\x1b" not in out + err
    assert "[bold]" in out
