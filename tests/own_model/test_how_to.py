"""The commands of docs/own-model.md as they are written, on a real braindecode model."""

import json
import re
import shlex
import warnings
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from stream_uap import adopt, load_model
from stream_uap.experiments.adopt import Stated
from tests.own_model.kit import Net, logged, our_logits, save_onnx, save_pt2, trained, windows

PAGE = (Path(__file__).parents[2] / "docs/own-model.md").read_text("utf-8")
SECTIONS = {section.split("\n")[0]: section for section in PAGE.split("\n## ")}
EXTRAS = {
    "train": ["--steps", "50"],
    "craft": ["--steps", "30"],
    "evaluate": ["--json", "--trials", "300", "--log", "offline.jsonl"],
    "demo": ["--json", "--trials", "300", "--log", "live.jsonl"],
}

# What braindecode's EEGNet warns of with its own defaults.
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:Parameter 'final_layer")


def block(title, language="sh"):
    return re.search(rf"```{language}\n(.*?)```", SECTIONS[title], re.DOTALL)[1]


def run(cli, title):
    for line in block(title).splitlines():
        words = shlex.split(line.replace("--speed 20", "--speed max"))[1:]
        code, out, err = cli(*words, *EXTRAS[words[0]])
        assert code == 0 and "warning" not in err, f"{line}\n{err}"
    return out


@pytest.fixture(scope="module")
def eegnet(braindecode, recording):
    with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(0)
        return trained(braindecode.EEGNet(n_chans=8, n_outputs=2, n_times=128, F1=4), recording)


def test_braindecode_is_attacked_defended_and_run_live(cli, recording, eegnet):
    torch.save(eegnet.state_dict(), "eegnet.pt")
    scores = json.loads(run(cli, "From an import path and weights"))["defences"]
    own = eegnet(windows(recording)[0][:300]).argmax(1).tolist()
    assert logged("live.jsonl") == logged("offline.jsonl") == own
    assert scores["none"]["clean"]["balanced_accuracy"] > 0.6
    assert scores["none"]["asr"] > 0.1
    # So few steps change the network, but harden it by less than the noise of 300 trials.
    assert scores["guard"]["clean"]["balanced_accuracy"] > 0.6
    assert scores["guard"]["clean"]["scores"] != scores["none"]["clean"]["scores"]


def test_from_python(cli, eegnet):
    torch.save(eegnet.state_dict(), "eegnet.pt")
    exec(block("From Python", "python"), made := {})
    assert made["score"]["defences"]["none"]["asr"] > 0.1
    assert load_model("adopted.model.npz").task.band == (1, 30)


def test_exported_files_with_their_own_preprocessing(cli, recording):
    theirs = Stated(
        channels="Pz,Cz,Fz",
        classes="other,target",
        window=(0, 0.75),
        band=(0.5, 20),
        scaling=10,
    ).applied_to(recording)
    net, x = trained(Net(3, 96), theirs), windows(theirs)[0][:300]
    save_pt2(net, x[:1].clone(), "net.pt2")
    save_onnx(net, x[:1], "net.onnx")
    run(cli, "From a torch.export file")
    model = load_model("net.model.npz")
    assert model.task == theirs.task
    assert_close(our_logits(model, x), net(x), atol=1e-4, rtol=1e-4)
    score = json.loads(run(cli, "From an ONNX file"))["defences"]["none"]
    assert logged("offline.jsonl") == net(x).argmax(1).tolist()
    assert score["asr"] > 0.1


@pytest.mark.filterwarnings("ignore:.*no better than chance")
@pytest.mark.parametrize("name", ["ShallowFBCSPNet", "EEGConformer"])
def test_other_braindecode_models_keep_their_scores(braindecode, recording, name):
    module, x = (
        getattr(braindecode, name)(n_chans=8, n_outputs=2, n_times=128).eval(),
        windows(recording)[0][:9],
    )
    model = adopt(recording, module, layout="bct")
    assert model.graphs["none"]
    assert_close(our_logits(model, x), module(x), atol=1e-4, rtol=1e-4)
