import os
import subprocess
import sys
from pathlib import Path

import pytest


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
