"""Modules from Python: their scores are kept, and so are they."""

import copy
import warnings
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from stream_uap import InputError, adopt, attack, audit, craft, evaluate, load_model
from stream_uap.core.errors import ResultWarning
from stream_uap.defences.catalogue import DEFENCES
from stream_uap.defences.restore import restore
from tests.own_model.kit import Net, our_logits, trained, windows


@pytest.fixture(scope="module")
def net(recording):
    return trained(Net(), recording)


@pytest.fixture(scope="module")
def x(recording):
    return windows(recording)[0][:20]


def changed(net, **how):
    other = Net(**how)
    other.load_state_dict(net.state_dict())
    return other.eval()


def margins(logits):
    return logits[:, 1] - logits[:, 0]


def lone(logits):
    return margins(logits)[:, None]


@pytest.mark.parametrize(
    ("how", "layout"),
    [
        ({"before": lambda x: x[:, 0], "after": lambda y: y.log_softmax(1)}, "b1ct"),
        ({"before": lambda x: x[..., 0], "after": lambda y: y.softmax(1)}, "bct1"),
        ({"before": lambda x: x.mT, "after": lone}, "btc"),
        ({"before": lambda x: x[:, 0].mT, "after": lambda y: margins(y).sigmoid()}, "b1tc"),
        ({"after": lambda y: {"features": y.repeat(1, 3), "logits": y[..., None, None]}}, "bct"),
        ({"after": lambda y: y.exp() / y.exp().sum(1, keepdim=True)}, "bct"),
        ({"after": lambda y: torch.stack((y - 1, 2 * y, y * 0 + 1), 2)}, "bct"),
    ],
)
def test_each_way_in_and_out_gives_the_same_margins(recording, net, x, how, layout):
    model = adopt(recording, changed(net, **how))
    assert model.settings["layout"] == layout and model.graphs["none"]
    for logits in (our_logits(model, x), restore(model).network(x)):
        assert_close(margins(logits), margins(net(x)), atol=1e-4, rtol=1e-4)


def test_a_confident_softmax_still_gives_gradients(recording, net, x):
    model = adopt(recording, changed(net, after=lambda y: (1000 * y).softmax(1)))
    (gradient,) = torch.autograd.grad(
        margins(restore(model).network(z := x.clone().requires_grad_())).sum(), z
    )
    assert gradient.flatten(1).any(1).all()


@pytest.mark.parametrize(
    ("how", "options", "message"),
    [
        ({"after": lambda y: nn.functional.logsigmoid(lone(y))}, {}, "--output logits"),
        ({"after": lambda y: y.repeat(1, 2)}, {}, r"shape \(batch, 4\), but there are 2 classes"),
        ({"after": lambda y: y + torch.randn_like(y)}, {}, "otherwise each time"),
        ({"after": lambda y: y - y.mean(0)}, {}, "in each batch"),
        ({"after": lambda y: y / 0 * 0}, {}, "not numbers"),
        ({"before": lambda x: x.reshape(len(x), 128, 8).mT}, {}, "does better on btc"),
        ({}, {"window": (0, 0.5)}, "does not take 8 channels of 64 samples"),
        ({}, {"sfreq": 250}, "--resample 250"),
        ({}, {"channels": "Fz,Xx"}, "no channel Xx"),
        ({}, {"band": (30, 1)}, "band must be"),
        ({}, {"layout": "bcx"}, "unknown layout"),
        ({}, {"input_gain": 0}, "above 0"),
    ],
)
def test_what_would_be_a_guess_is_refused(recording, net, how, options, message):
    with pytest.raises(InputError, match=message):
        adopt(recording, changed(net, **how), **options)


def test_a_wrong_class_order_is_noticed(recording, net):
    with pytest.warns(ResultWarning, match="no better than chance"):
        adopt(recording, net, classes="other,target")


def test_volts_get_advice_that_feeds_the_same_numbers(recording, net):
    volts = changed(net, before=lambda x: x * 1e5)
    with pytest.warns(ResultWarning, match="--scaling 10 --input-gain 1e-05"):
        direct = adopt(recording, volts, scaling=1e6)
    advised = adopt(recording, volts, scaling=10, input_gain=1e-5)
    assert direct.task.clip is None
    assert_close(*(our_logits(m, windows(recording.seen_as(m.task))[0][:20]) for m in (direct, advised)))


def test_every_defence_leaves_the_module_and_none_as_they_were(recording, net, x, tmp_path):
    module = copy.deepcopy(net).train()
    before, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    adopt(recording, module, defences=DEFENCES, steps=10).save(tmp_path / "m.npz")
    assert module.training and all(weight.requires_grad for weight in module.parameters())
    assert torch.equal(state, torch.get_rng_state())
    assert_close(module.state_dict(), before, atol=0, rtol=0)
    model = load_model(tmp_path / "m.npz")
    assert all(model.graphs.values())
    assert_close(our_logits(model, x), net(x), atol=1e-4, rtol=1e-4)
    for name in ("nullify", "robust", "guard"):
        moved = (restore(model, name).network(x) - net(x)).abs().mean()
        assert 0 < moved < 0.5 * net(x).abs().mean()
    score = attack(recording, model, against="nullify", trials=30, defences="none")
    assert score["defences"]["none"]["asr"] > 0.5


def test_audit_takes_a_module(recording, net):
    found = audit(
        recording, net, schedules="locked", steps=10, trials=100, tiers="template", tap="preprocessed"
    )
    rates = {cell["attacker"]: cell["score"]["asr"] for cell in found["grid"]}
    assert rates["unaware"] > rates["noise"]


def test_an_adopted_network_is_attacked_as_hard_as_a_built_in_one(recording):
    built_in = load_model("p300.model.npz")
    ours, theirs = (
        craft(recording, model, schedule="locked", xi=0.5, steps=20).settings["validation_rate"]
        for model in (built_in, restore(built_in).network)
    )
    assert theirs == pytest.approx(ours, abs=0.02)


def test_a_recording_that_is_all_for_testing_is_enough_to_score(recording, net):
    runs = tuple(msgspec.structs.replace(run, split="test") for run in recording.runs[-1:])
    score = evaluate(replace(recording, runs=runs), net)["defences"]["none"]
    assert score["clean"]["balanced_accuracy"] > 0.6


class Capped(nn.Conv1d):
    def forward(self, x):
        self.weight.data = torch.renorm(self.weight.data, 2, 0, 0.9)
        with torch.no_grad():
            self.bias.clamp_(-0.5, 0.5)
        return super().forward(x)


def test_layers_that_change_their_own_weights_are_saved(recording, net, x):
    module = copy.deepcopy(net)
    module.layers[0].__class__ = Capped
    model = adopt(recording, module)
    assert model.own.kind == "program"
    assert torch.equal(module.layers[0].weight, net.layers[0].weight)
    assert_close(our_logits(model, x), module(x), atol=1e-4, rtol=1e-4)


def test_what_onnx_cannot_express_runs_in_torch(recording, net, x, tmp_path, capfd):
    module = changed(net, before=lambda x: torch.fft.irfft(torch.fft.rfft(x)[..., :40], 128))
    adopt(recording, module, defences="nullify-test").save(tmp_path / "m.npz")
    model = load_model(tmp_path / "m.npz")
    assert not model.graphs["none"] and capfd.readouterr() == ("", "")
    assert_close(our_logits(model, x), module(x), atol=1e-4, rtol=1e-4)


def test_a_module_that_branches_on_values_works_but_is_not_saved(recording, net, x, tmp_path):
    module = changed(net, before=lambda x: torch.stack([t if t[0, 0] > 0 else t / 2 for t in x]))
    with pytest.warns(ResultWarning, match="cannot be saved"):
        model = adopt(recording, module, defences="nullify", steps=2)
    assert_close(our_logits(model, x), module(x), atol=1e-4, rtol=1e-4)
    assert np.any(craft(recording, model, schedule="locked", steps=10).values)
    with pytest.raises(InputError, match="cannot be saved"):
        model.save(tmp_path / "m.npz")
    with pytest.raises(InputError, match="cannot capture Net"):
        adopt(recording, module, to_save=True)
    assert not list(tmp_path.iterdir())


class Frozen(nn.Module):
    def __init__(self, task):
        super().__init__()
        self.features, self.head = (
            nn.Linear(task.n_times, 4),
            nn.Linear(4 * task.n_channels, len(task.classes)),
        )

    def forward(self, x):
        return self.head(self.features(x).detach().flatten(1))


def test_a_layer_frozen_with_detach_does_not_stop_an_attacker(tiny_recording):
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore", category=ResultWarning):
        model = adopt(tiny_recording, Frozen(tiny_recording.task))
        template = craft(tiny_recording, model, schedule="epoch", steps=30)
    assert template.settings["validation_rate"] > template.settings["noise_rate"] + 0.2
