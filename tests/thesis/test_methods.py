"""The attacks on linear classifiers, where the right answer is known, and beside Foolbox."""

import sys

import pytest
import torch

from stream_uap import InputError
from stream_uap.attacks import per_input
from stream_uap.defences.restore import restore
from stream_uap.experiments.per_input import METHODS, Method
from stream_uap.models.training.trials import trials_of


@pytest.fixture
def linear():
    """Two classes, far outside [0, 1]: the logits, inputs, labels, leads and the boundary's normal."""
    generator = torch.Generator().manual_seed(0)
    weights = torch.randn(2, 60, generator=generator) / 2
    x = 2 * torch.randn(8, 3, 20, generator=generator)
    logits = x.flatten(1) @ weights.T
    lead, normal = (logits[:, 0] - logits[:, 1]).abs(), weights[0] - weights[1]
    return (lambda x, labels: x.flatten(1) @ weights.T), x, logits.argmax(1), lead, normal


@pytest.mark.parametrize("sureness", [1, 1000])
@pytest.mark.parametrize(("name", "more"), [("fgsm", {}), ("bim", {"steps": 10})])
def test_signed_attacks_find_the_worst_corner_however_sure_the_victim(linear, name, more, sureness):
    logits_of, x, labels, _, normal = linear
    found = METHODS[name][0](lambda *a: sureness * logits_of(*a), x, labels, None, xi=0.2, **more)
    torch.testing.assert_close((found - x).flatten(1), 0.2 * (2 * labels[:, None] - 1) * normal.sign())


def test_deepfool_stops_just_past_the_boundary(linear):
    logits_of, x, labels, lead, normal = linear
    found = per_input.deepfool(logits_of, x, labels, None, overshoot=0.1, steps=5)
    assert (logits_of(found, labels).argmax(1) != labels).all()
    torch.testing.assert_close(
        (found - x).flatten(1).norm(dim=1), 1.1 * lead / normal.norm(), rtol=0.01, atol=0
    )


def test_carlini_wagner_finds_the_nearest_confident_input(linear):
    logits_of, x, labels, lead, normal = linear
    found = per_input.carlini_wagner(logits_of, x, labels, None, confidence=5, steps=200)
    ratio = (found - x).flatten(1).norm(dim=1) / ((lead + 5) / normal.norm())
    assert (ratio > 0.999).all() and (ratio < 1.1).all()


def test_carlini_wagner_settles_for_less_and_leaves_what_it_cannot_fool(linear):
    logits_of, x, labels, *_ = linear
    found = per_input.carlini_wagner(logits_of, x, labels, None, confidence=1000, steps=15)
    fooled = logits_of(found, labels).argmax(1) != labels
    assert fooled.any() and not fooled.all()
    assert torch.equal(found[~fooled], x[~fooled])


@pytest.mark.parametrize(("share", "most"), [(0.05, 3), (1, 60)])
def test_jsma_moves_the_heaviest_features_and_no_more_than_it_must(linear, share, most):
    logits_of, x, labels, lead, normal = linear
    moves = (per_input.jsma(logits_of, x, labels, None, xi=1, share=share) - x).flatten(1).abs()
    weights, order = normal.abs().sort(descending=True)
    pairs = (weights.cumsum(0)[1::2] < lead[:, None]).sum(1) + 1
    torch.testing.assert_close(
        moves[:, order], (torch.arange(60) < (2 * pairs).clamp(max=most)[:, None]).float()
    )


def test_fgsm_agrees_with_foolbox_on_a_network(digits, digit_model):
    foolbox, defended = per_input.load_foolbox(), restore(digit_model)
    trials = trials_of(digits, "test", torch.device("cpu")).spread(32)
    x = trials.windows()
    ours = per_input.fgsm(per_input.through(defended), x, trials.labels, (0, 1), xi=0.3)
    victim = foolbox.PyTorchModel(defended.network, (0, 1), device="cpu")
    theirs = foolbox.attacks.FGSM().run(victim, x, trials.labels, epsilon=0.3)
    assert torch.isclose(ours, theirs).float().mean() > 0.99


def test_a_whole_defence_is_fooled_only_by_what_it_accepts(digits, digit_model):
    defended = restore(digit_model, "admit")
    x = trials_of(digits, "test", torch.device("cpu")).spread(16).windows()
    x = torch.cat((x, (x > 0).logical_not().float()))
    logits, excess = defended(x)
    labels = logits.argmin(1)
    assert (excess > 1).any() and (excess < 0.8).any()
    answer = per_input.through(defended)(x, labels).argmax(1)
    assert torch.equal(answer == labels, excess > 1)


def test_a_missing_foolbox_names_the_extra_and_stops_only_cw(monkeypatch):
    monkeypatch.setitem(sys.modules, "foolbox", None)
    assert Method(method="BIM").method == "bim"
    with pytest.raises(InputError, match=r"stream-uap\[attacks\]"):
        Method(method="cw")
