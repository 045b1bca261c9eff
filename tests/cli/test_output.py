import os
import queue
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stream_uap.cli.options import flags
from stream_uap.core.files import bundled
from stream_uap.ui import progress


def run(stdout, *args):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    command = [sys.executable, "-m", "stream_uap", *args]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment)
    return done.returncode, done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("args", [["--help"], ["info", "--json"]])
def test_a_full_stdout_gives_one_line(args):
    with Path("/dev/full").open("w") as full:
        assert run(full, *args) == (1, "error: input or output failed: No space left on device\n")


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert run(pipe, "info", "--json") == (1, "")


def test_no_summary_of_a_command_is_cut_off(cli):
    assert not [line for line in cli("--help")[1].partition("Commands:")[2].splitlines() if "..." in line]


def test_info_says_what_reads_a_log(cli):
    Path("run.jsonl").write_text("{}\n")
    code, _, err = cli("info", "run.jsonl")
    assert code == 2 and "stream-uap report" in err


def test_a_long_step_is_mentioned_again_in_a_pipe(monkeypatch):
    lines = queue.Queue()
    monkeypatch.setattr(progress, "LINE_EVERY", 0.01)
    monkeypatch.setattr(progress, "print", lambda line, file: lines.put(line), raising=False)
    with progress.progress_bars() as report:
        report("attacking guard", 0, 9)
        heard = iter(lambda: lines.get(timeout=30), None)
        assert "attacking guard ..." in heard
        assert any(re.fullmatch(r"attacking guard \.\.\. \d+ s so far", line) for line in heard)


def test_options_that_are_passed_on_are_spelt_as_flags():
    assert flags({"stop_at": 0.9, "loop": True, "log": None}) == ["--stop-at", "0.9", "--loop"]


def test_only_a_name_that_could_mean_two_files_is_explained(cli):
    assert "from the bundle" in cli("info", "mi.npz")[2]
    for name in ("mi.npz", "other.npz"):
        Path(name).write_bytes(bundled("mi.npz").read_bytes())
    assert ("from this folder" in cli("info", "mi.npz")[2], cli("info", "other.npz")[2]) == (True, "")
