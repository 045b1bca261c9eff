from dataclasses import replace

import numpy as np
import pytest
import torch

import stream_uap
from stream_uap.core import flicker
from stream_uap.core.task import Task
from stream_uap.defences.restore import restore
from stream_uap.defences.runtime import Session
from stream_uap.models.networks.cca import squared_correlations


def task_of(*classes, **own):
    return Task.of("ssvep", ch_names=["Oz", "O1"], sfreq=250, classes=classes, **own)


def test_classes_that_are_numbers_are_frequencies():
    assert task_of("rest", "8.57Hz", "13").frequencies == {1: 8.57, 2: 13}
    assert Task.of("mi", ch_names=["Cz"], sfreq=250, classes=["13", "17"]).frequencies == {}


@pytest.mark.parametrize(
    ("classes", "reason"),
    [(("left", "right"), "is a frequency"), (("2", "13"), "not within the band"), (("13", "13.0"), "same")],
)
def test_classes_that_cannot_be_flickers_are_refused(classes, reason):
    with pytest.raises(stream_uap.InputError, match=reason):
        task_of(*classes)


def test_cca_takes_one_rest_class_at_most(recording):
    task = recording.task.changed(classes=["13", "17", "blink", "rest"])
    with pytest.raises(stream_uap.InputError, match="blink and rest are no frequencies"):
        stream_uap.train(replace(recording, task=task), device="cpu")


def test_frequencies_that_share_a_harmonic_or_a_bin_are_related():
    assert flicker.unrelated(task_of("10", "20", "10.2", "13"))[0].tolist() == [False, False, False, True]


@pytest.mark.parametrize("n_channels", [1, 8, 40])
def test_correlations_and_their_gradients_are_those_of_the_textbook(n_channels):
    task, rng = task_of("9.25", "21"), np.random.default_rng(0)
    references = torch.tensor(np.stack([flicker.references(task, hz) for hz in (9.25, 21)], 1))
    mixing = 1 + 0.5 * np.linalg.qr(rng.normal(size=(n_channels, n_channels))).Q + np.eye(n_channels)
    x = torch.tensor(mixing @ rng.normal(size=(3, n_channels, task.n_times)) + 5).float().requires_grad_()
    channels = torch.linalg.qr((x - x.mean(2, keepdim=True)).mT.double()).Q
    theirs = torch.linalg.svdvals(channels.mT[:, None] @ references.transpose(0, 1).double())[..., 0] ** 2
    ours = squared_correlations(x, references)
    torch.testing.assert_close(ours.double(), theirs, rtol=0.05, atol=0)
    gradients = [torch.autograd.grad(each.sum(), x)[0].flatten() for each in (ours, theirs)]
    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


def test_flat_and_doubled_channels_change_no_correlation():
    references = torch.tensor(flicker.references(task_of("13"), 13))[:, None]
    x = torch.randn(2, 3, len(references), generator=torch.Generator().manual_seed(0))
    padded = torch.cat((x, x[:, :1], 0 * x[:, :1]), 1)
    torch.testing.assert_close(
        *(squared_correlations(one, references) for one in (x, padded)), rtol=1e-2, atol=0
    )
    assert not squared_correlations(0 * x, references).any()


@pytest.mark.parametrize("arch", ["cca", "fbcca"])
def test_it_tells_rest_from_the_lights_and_onnx_agrees_with_torch(arch, recording, tmp_path):
    stream_uap.train(recording, arch=arch, defences="guard", device="cpu").save(tmp_path / "m.npz")
    model, (x, y) = stream_uap.load_model(tmp_path / "m.npz"), recording.trials("test")
    for defence in model.defences:
        session, (logits, excess) = Session(model, defence, 0), restore(model, defence)(torch.tensor(x))
        ran = [np.append(*session.run(trial, 0)) for trial in x]
        np.testing.assert_allclose(ran, np.column_stack((logits, excess)), atol=1e-3)
        assert min(np.mean(logits.argmax(1).numpy()[y == label] == label) for label in range(4)) > 0.5


def test_real_subjects_import_with_one_session_to_train_and_one_to_test(real_data, cli):
    sessions = sorted((real_data / "ssvep_exo" / "subject04").glob("*_raw.fif"))
    options = ("--paradigm", "ssvep", "--events", "2=13,4=17,3=21", "--split", "train,test")
    assert cli("import", *sessions, *options, "--out", "a.rec.npz")[0] == 0
    recording = stream_uap.load_recording("a.rec.npz")
    assert [len(recording.labels_of(split)) for split in ("train", "validation", "test")] == [19, 5, 24]
    model = stream_uap.train(recording, device="cpu")
    template = stream_uap.craft(recording, model, target="17", tap="raw", channels="Oz", device="cpu")
    score = stream_uap.evaluate(recording, model, template)["defences"]["none"]
    assert score["clean"]["accuracy"] > 0.85 and score["target_rate"] > 0.7
