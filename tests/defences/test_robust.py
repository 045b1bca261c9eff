from dataclasses import replace

import msgspec
import pytest
import torch
from scipy.signal import sosfilt

from stream_uap import craft, evaluate
from stream_uap.core.preprocess import BandPass
from stream_uap.defences.restore import restore
from stream_uap.defences.robust.adversary import PER_TRIAL, Adversary
from stream_uap.defences.robust.variations import variations_of
from stream_uap.models.networks.architectures import build_network
from stream_uap.models.training.device import seeded
from stream_uap.models.training.trials import trials_of
from tests.tiny import TASK

CPU = torch.device("cpu")
pytestmark = pytest.mark.filterwarnings("ignore::stream_uap.core.errors.ResultWarning")


@pytest.fixture
def trials(tiny_recording):
    with seeded(0, CPU):
        yield trials_of(tiny_recording, "train", CPU)


def test_fresh_templates_do_less_harm_to_the_hardened_classifier(tiny_recording, tiny_model):
    def worst(defence):
        options = {"against": defence, "schedule": "epoch", "xi": 0.5, "steps": 40, "device": "cpu"}
        templates = (craft(tiny_recording, tiny_model, target=name, **options) for name in TASK.classes)
        summaries = (evaluate(tiny_recording, tiny_model, one, defences=defence) for one in templates)
        return min(summary["defences"][defence]["attacked"]["balanced_accuracy"] for summary in summaries)

    assert worst("guard") > worst("none") + 0.05


def test_the_adversary_soon_turns_half_of_the_decisions_and_keeps_its_budget(trials, tiny_model):
    network, adversary = restore(tiny_model).network, Adversary(trials, 1.0, 4)
    x, labels = trials.windows()[:64], trials.labels[:64]
    sizes = []
    for _ in range(12):
        attacked = adversary.attack(network, x, labels)
        sizes.append(
            float(max(adversary.templates.abs().max(), (attacked - x)[: 64 // PER_TRIAL].abs().max()))
        )
    assert sizes[0] <= 0.25 + 1e-5 and max(sizes) == pytest.approx(1.0, abs=1e-5)
    turned = network(attacked).argmax(1) != network(x).argmax(1)
    assert turned[64 // PER_TRIAL :].float().mean() > 0.35


def test_half_of_the_templates_arrive_as_the_raw_tap_would_bring_them(trials, tiny_model):
    task = msgspec.structs.replace(TASK, band=(4.0, 20.0), scaling="running")
    gains = torch.linspace(0.1, 0.3, task.n_channels)
    adversary = Adversary(replace(trials, task=task, gains=gains.repeat(len(trials), 1)), 0.5, 1)
    x = trials.windows()[:32]
    added = (adversary.attack(restore(tiny_model).network, x, trials.labels[:32]) - x)[-4:]
    for number, template in enumerate(adversary.templates):
        assert template.any()
        if number >= 2:
            filtered = sosfilt(BandPass(task.band, task.sfreq).sos, template.numpy())
            template = torch.tensor(filtered).float() * (gains / gains.median())[:, None]
        assert torch.allclose(added[number], template, atol=0.02)


def test_each_of_many_classes_gets_a_template_and_images_stay_in_range(trials):
    names = {"ch_names": list("abcdefgh"), "sfreq": 8, "classes": list("0123456")}
    task = type(TASK).of("image", window=(0, 1), **names)
    network, adversary = build_network(task, "mnist").eval(), Adversary(replace(trials, task=task), 0.3, 1)
    for _ in range(2):
        attacked = adversary.attack(network, torch.rand(16, 8, 8), torch.arange(16) % 7)
        assert attacked.min() == 0 and attacked.max() == 1
    assert adversary.templates.flatten(1).any(1).tolist() == [True] * 7


def test_varied_rhythms_keep_their_class(trials):
    for start, label in zip(trials.starts, trials.labels, strict=True):
        trials.stream[start : start + TASK.n_times, label] = 0
    x = variations_of(trials)(torch.arange(len(trials)))
    assert (x != trials.windows()).flatten(1).any(1).all()
    assert torch.equal(~x[:, :2].any(2), torch.eye(2, dtype=torch.bool)[trials.labels])


def test_varied_evoked_trials_keep_their_mean_wave_and_their_power(trials):
    stream = torch.randn_like(trials.stream)
    for start in trials.starts[trials.labels == 1]:
        stream[start + 30 : start + 50] += 2
    evoked = replace(trials, task=msgspec.structs.replace(TASK, paradigm="p300"), stream=stream)
    index = torch.arange(len(trials)).repeat(4)
    x, labels = variations_of(evoked)(index), trials.labels[index]
    waves = [float(x[labels == k, :, 32:48].mean()) for k in (0, 1)]
    assert waves == pytest.approx([0, 2], abs=0.1)
    assert float(x[..., :28].std()) == pytest.approx(1, abs=0.05)
    assert (x - evoked.windows()[index]).std() > 0.7
