"""Models from files, and that no file runs code unasked."""

import argparse
import json
import subprocess
import sys
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close

from stream_uap import InputError, adopt, audit, craft, load_model
from stream_uap.defences.restore import restore
from stream_uap.models.external.pt2 import read_pt2
from tests.own_model.kit import Net, our_logits, save_onnx, save_pt2, trained, windows

PATH = "tests.own_model.kit:Net"


@pytest.fixture(scope="module")
def net(recording):
    return trained(Net(), recording)


@pytest.fixture(scope="module")
def x(recording):
    return windows(recording)[0][:7].clone()


@pytest.fixture(autouse=True)
def in_a_folder(cli):
    pass


class Marker:
    """Unpickling it makes a folder."""

    def __reduce__(self):
        return Path.mkdir, (Path("unpickled"),)


def rewritten(source, target, changes):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            change = next((change for end, change in changes.items() if name.endswith(end)), bytes)
            new.writestr(name, change(old.read(name)))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 2, batch_first=True)

    def forward(self, x):
        return self.lstm(x.mT[:, :8])[0].reshape(len(x), -1)


@pytest.mark.parametrize(("size", "build"), [(1, Net), (3, Net), (2, Recurrent)])
def test_an_export_for_one_batch_size_takes_any(x, size, build):
    module = build().eval()
    save_pt2(module, x[:size].clone(), "net.pt2")
    program = read_pt2(Path("net.pt2"))
    for count in (1, 7):
        z = x[:count].clone().requires_grad_()
        ours, theirs = program(z)[0], module(z)
        assert_close(ours, theirs)
        assert_close(*(torch.autograd.grad(y.square().sum(), z) for y in (ours, theirs)))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        (
            "w.ckpt",
            lambda state, path: torch.save({"state_dict": {f"net.{k}": v for k, v in state.items()}}, path),
        ),
        ("w.safetensors", save_file),
        ("w.npz", lambda state, path: np.savez(path, **{k: v.numpy() for k, v in state.items()})),
    ],
)
def test_weights_as_people_save_them(recording, net, x, name, save):
    save(net.state_dict(), name)
    assert_close(our_logits(adopt(recording, PATH, weights=name), x), net(x), atol=1e-4, rtol=1e-4)


def test_pickles_wait_for_permission(cli, net, x):
    torch.save({"state_dict": net.state_dict(), "args": argparse.Namespace(), "note": Marker()}, "w.pt")
    torch.save(net, "whole.pt")
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(net, x).save("script.pt")
    sources = ([PATH, "--weights", "w.pt"], ["whole.pt"], ["script.pt"])
    for source in sources:
        code, _, err = cli("train", "p300.rec.npz", "--from", *source)
        assert code == 2 and "--unpickle" in err
    assert not Path("unpickled").exists()
    for source in sources:
        assert cli("train", "p300.rec.npz", "--from", *source, "--unpickle", "--overwrite")[0] == 0
        assert_close(our_logits(load_model("p300.model.npz"), x), net(x), atol=1e-4, rtol=1e-4)
    assert Path("unpickled").exists()


def test_the_pickles_in_an_export_are_never_read(recording, net, x):
    save_pt2(net, x, "net.pt2")
    torch.save(Marker(), "marker.pt")
    marker = Path("marker.pt").read_bytes()
    rewritten("net.pt2", "inputs.pt2", {"sample_inputs/model.pt": lambda _: marker})
    assert_close(our_logits(adopt(recording, "inputs.pt2"), x), net(x), atol=1e-4, rtol=1e-4)
    flagged = {"config.json": lambda text: text.replace(b'"use_pickle": false', b'"use_pickle": true')}
    rewritten("net.pt2", "weights.pt2", flagged | {"weight_0": lambda _: marker})
    with pytest.raises(InputError, match="pickled objects"):
        adopt(recording, "weights.pt2")
    assert not Path("unpickled").exists()


def test_a_stored_program_can_name_only_tensor_operators(recording, net):
    model = adopt(recording, net)
    for name in ("os.getcwd", "save.default", "from_file.default", "_print.default", "__class__.mro"):
        renamed = model.computation.replace(b"elu.default", name.encode())
        replace(model, computation=renamed).save("m.npz", overwrite=True)
        with pytest.raises(InputError, match="not one of PyTorch's own tensor operators"):
            restore(load_model("m.npz"))


def test_onnx_is_attacked_by_transfer(cli, recording, net, x, monkeypatch):
    save_onnx(net, x[:3], "net.onnx")
    model = adopt(recording, "net.onnx", defences="reconstruct,nullify-test", steps=10)
    assert_close(our_logits(model, x), net(x), atol=1e-4, rtol=1e-4)
    assert model.validation == adopt(recording, net, defences="reconstruct,nullify-test", steps=10).validation
    with pytest.raises(InputError, match="--method query"):
        craft(recording, model)
    with pytest.raises(InputError, match="retrains the classifier"):
        adopt(recording, "net.onnx", defences="admit")
    found = audit(recording, model, defences="none", schedules="locked", steps=2, trials=50, tap="raw")
    assert {cell["attacker"] for cell in found["grid"]} == {"noise", "transfer", "query", "quiet"}
    assert "by queries and by transfer" in found["warnings"][-1]
    options = {"schedules": "locked", "steps": 15, "trials": 50, "tap": "preprocessed", "tiers": "template"}
    grid = audit(recording, model, defences="reconstruct", xi=0.7, **options)["grid"]
    assert {cell["attacker"]: cell["score"]["attacked"]["rejected"] for cell in grid}["reject"] > 0.5


def test_a_stored_model_is_scored_without_torch(recording, net, x):
    save_onnx(net, x[:1], "net.onnx")
    adopt(recording, net).save("a.npz")
    adopt(recording, "net.onnx").save("b.npz")
    script = (
        "import sys, stream_uap as s\n"
        "for name in 'a.npz', 'b.npz': s.evaluate(s.load_recording('p300.rec.npz'), s.load_model(name), trials=5)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_wrong_files_are_named(cli, net, x):
    save_pt2(Net().train(), x, "training.pt2")
    save_pt2(net, x, "net.pt2")
    save_onnx(net, x, "net.onnx")
    torch.save(net.state_dict(), "w.pt")
    Path("broken.py").write_text("1 / 0")
    for name in ("cut.pt2", "cut.onnx", "cut.safetensors"):
        Path(name).write_bytes(Path("net.pt2").read_bytes()[:500])
    for options, message in [
        (["--from", "training.pt2"], ".eval()"),
        (["--from", "cut.pt2"], "damaged"),
        (["--from", "cut.onnx"], "cannot use cut.onnx"),
        (["--from", "net.pt2", "--window", "0,0.5"], "exported for (batch, 8, 128)"),
        (["--from", "net.onnx", "--window", "0,0.5"], "exported for (batch, 8, 128)"),
        (["--from", "net.pt2", "--out", "net.pt2", "--overwrite"], "also an input"),
        (["--from", "w.pt"], "--weights w.pt"),
        (["--from", "broken:Net"], "ZeroDivisionError"),
        (["--from", "nowhere:Net"], "cannot import"),
        (["--from", PATH, "--weights", "cut.safetensors"], "cannot read"),
        (["--from", PATH, "--weights", "w.pt", "--args", json.dumps({"n_chans": 3})], "does not fit Net"),
        (["--from", PATH, "--args", json.dumps({"depth": 3})], "cannot build"),
        (["--from", PATH, "--args", "depth=3"], "JSON object"),
        (["--weights", "w.pt"], "--from"),
    ]:
        code, _, err = cli("train", "p300.rec.npz", *options)
        assert code == 2 and message in err, (options, err)
    assert not Path("p300.model.npz").exists()
