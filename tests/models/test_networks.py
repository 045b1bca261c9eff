import copy

import numpy as np
import pytest
import torch

import stream_uap
from stream_uap.core.paradigms import IMAGE, MI
from stream_uap.defences.restore import restore
from stream_uap.defences.runtime import Session
from stream_uap.models.networks.architectures import ARCHITECTURES
from stream_uap.models.training.trials import trials_of

SHAPES = dict.fromkeys(MI.victims, (5, 101)) | dict.fromkeys(IMAGE.victims, (28, 28))


def built(name):
    """With batch norms that are far from the identity, so that a wrong fold shows."""
    torch.manual_seed(0)
    network = ARCHITECTURES[name](*SHAPES[name], 3).double()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                tensor.data.uniform_(0.5, 1.5)
    return network.eval(), torch.randn(6, *SHAPES[name]).double()


@pytest.mark.parametrize(("name", "count"), [("eegnet", 1972), ("deep", 155_879), ("shallow", 40_644)])
def test_parameter_counts_are_the_papers(name, count):
    assert sum(weight.numel() for weight in ARCHITECTURES[name](22, 256, 4).parameters()) == count


@pytest.mark.parametrize("name", SHAPES)
def test_the_fast_form_equals_the_plain_one(name):
    network, x = built(name)
    x.requires_grad_()
    fast, plain = network(x), network.plain_forward(x)
    torch.testing.assert_close(fast, plain)
    wanted = [x, *network.parameters()]
    for ours, theirs in zip(
        *(torch.autograd.grad(y.square().sum(), wanted) for y in (fast, plain)), strict=True
    ):
        torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("name", ["eegnet", "deep", "shallow"])
def test_the_forms_agree_in_training_too(name):
    network, x = built(name)
    twin = copy.deepcopy(network.train())
    torch.testing.assert_close(network.stem(x), twin.front(x[:, None]), atol=2e-3, rtol=2e-3)


def test_eegnet_pads_as_keras_does():
    network, x = built("eegnet")
    temporal = network.front[0]
    expected = torch.nn.functional.conv2d(torch.nn.functional.pad(x[:, None], (31, 32)), temporal.weight)
    torch.testing.assert_close(temporal(x[:, None]), expected)


@pytest.mark.parametrize("name", SHAPES)
def test_stems_are_affine(name):
    network, x = built(name)
    v = x[:1].flip(2)
    torch.testing.assert_close(network.stem(x + v), network.stem(x) + network.stem(v) - network.stem(0 * v))


@pytest.mark.parametrize("name", MI.victims)
def test_every_victim_trains_is_stored_and_runs_as_in_torch(name, tiny_recording, tmp_path):
    stream_uap.train(tiny_recording, arch=name, steps=150, device="cpu").save(tmp_path / "m.npz")
    model = stream_uap.load_model(tmp_path / "m.npz")
    x = trials_of(tiny_recording, "test", torch.device("cpu")).windows()[:4].contiguous()
    network, session = restore(model).network, Session(model, "none", 0)
    np.testing.assert_allclose(
        [session.run(trial.numpy(), 0)[0] for trial in x], network.plain_forward(x), atol=1e-4
    )
    assert all(weight.flatten(1).norm(dim=1).max() <= most + 1e-5 for weight, most in network.max_norms())
    if name != "xdawn":  # the tiny recording holds rhythms, and nothing evoked
        assert model.validation["none"] >= 0.75


def test_xdawn_and_class_weights_find_a_rare_evoked_response():
    recording = stream_uap.load_recording("p300.rec.npz")
    for arch in ("xdawn", "eegnet"):
        assert stream_uap.train(recording, arch=arch, steps=200, device="cpu").validation["none"] >= 0.65


def test_trials_too_short_for_a_network_are_refused():
    with pytest.raises(stream_uap.InputError, match="at least 76 samples, got 50"):
        ARCHITECTURES["deep"](4, 50, 2)


def test_eegnet_learns_by_the_gradients_of_its_plain_form():
    network, x = built("eegnet")
    network.training = True  # which chooses the FFT, and leaves the batch norms and the dropout as they are
    wanted = [x.requires_grad_(), *network.parameters()]
    ours, theirs = (
        torch.autograd.grad(y.square().sum(), wanted) for y in (network(x), network.plain_forward(x))
    )
    torch.testing.assert_close(ours, theirs)
