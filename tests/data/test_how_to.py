"""The commands of docs/own-data.md, as they are written."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from stream_uap import load_recording
from tests.data import made

PAGE = (Path(__file__).parents[2] / "docs/own-data.md").read_text("utf-8")
SECTIONS = {section.split("\n")[0]: section for section in PAGE.split("\n## ")}
FEW_STEPS = {"train": ["--steps", "50"]}


def blocks(title, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", SECTIONS[title], re.DOTALL)


def run(cli, block, extras):
    for line in block.splitlines():
        words = [
            str(name)
            for word in shlex.split(line)[1:]
            for name in (sorted(Path().glob(word)) if "*" in word else [word])
        ]
        code, out, err = cli(*words, *extras.get(words[0], ()))
        assert code == 0, f"{line}\n{err}"
    return out


@pytest.fixture
def files(cli):
    for number in (1, 2, 3):
        raw = made.raw(np.random.default_rng(number).normal(0, 10, made.SIGNAL.shape))
        raw.annotations.rename({"1": "rare", "2": "common"})
        raw.export(f"run{number}.edf", verbose="error")
    savemat("arrays.mat", {"y": made.SIGNAL, "trig": made.TRIGGERS})
    Path("export.csv").write_text(made.table(markers=False))
    rows = (
        f"{onset / made.SFREQ}\t{['rare', 'common'][code - 1]}"
        for onset, code in zip(made.ONSETS, made.CODES, strict=True)
    )
    Path("events.tsv").write_text("\n".join(["onset\tlabel", *rows]))


def test_from_files_to_an_attack(cli, files):
    out = run(cli, "".join(blocks("From files to an attack")), FEW_STEPS | {"evaluate": ["--json"]})
    assert json.loads(out)["defences"]["none"]["n"] == 20


def test_the_other_ways_in(cli, files):
    run(cli, "".join(blocks("When the file does not say everything")), {})
    exec(*blocks("From Python", "python"), {})
    for name in ("arrays", "export", "run1", "raw", "epochs"):
        assert len(load_recording(f"{name}.rec.npz").labels_of("test")) == 6


# The floors lie under the spread over seeds; the page has the figures.
@pytest.mark.parametrize(("index", "folder", "floor"), [(0, "p300_muse", 0.58), (1, "p300_bi2012", 0.72)])
def test_a_public_headset_from_file_to_live_attack(cli, real_data, index, folder, floor):
    Path(folder).symlink_to(real_data / folder)
    block = blocks("Two public headsets, from file to live attack")[index]
    score = json.loads(run(cli, block.replace("--speed 20", "--speed max --json"), {}))["defences"]["none"]
    assert score["clean"]["balanced_accuracy"] >= floor
    assert score["attacked"]["balanced_accuracy"] < score["clean"]["balanced_accuracy"]
