from itertools import product

import numpy as np
import pytest
import torch
from torch import nn

from stream_uap import Task, adopt, attack, craft, evaluate, load_recording, proven_floor, train
from tests import tiny

pytestmark = pytest.mark.filterwarnings("ignore::stream_uap.core.errors.ResultWarning")


@pytest.fixture(scope="module")
def p300():
    return load_recording("p300.rec.npz")


@pytest.fixture(scope="module")
def linear(p300):
    return train(p300, arch="linear", robust_xi=0.05, defences="robust,cancel,nullify-test")


def left(summary):
    return summary["defences"]["none"]["attacked"]["balanced_accuracy"]


def test_the_attackers_reach_the_floor_and_do_not_pass_it(p300, linear):
    floor, scoring = proven_floor(p300, linear, xi=0.1, trials=300), {"defences": "none", "trials": 300}
    assert floor["per_input"] < floor["template"] < floor["clean"]
    each = attack(p300, linear, method="bim", labels="true", xi=0.1, **scoring)
    assert left(each) == pytest.approx(floor["per_input"])
    assert each["defences"]["none"]["clean"]["balanced_accuracy"] == pytest.approx(floor["clean"])
    pushes = {
        name: evaluate(p300, linear, craft(p300, linear, xi=0.1, schedule="epoch", target=name), **scoring)
        for name in p300.task.classes
    }
    assert min(map(left, pushes.values())) == pytest.approx(floor["template"], abs=0.02)
    rates = {name: push["defences"]["none"]["target_rate"] for name, push in pushes.items()}
    assert rates == pytest.approx(floor["target_rates"], abs=0.02)


def test_training_for_the_floor_raises_it(p300, linear):
    naive = train(p300, arch="linear", robust_xi=0, reuse=linear)
    floors = [proven_floor(p300, model, xi=0.05)["per_input"] for model in (naive, linear)]
    assert floors[0] + 0.03 < floors[1]


def test_only_linear_victims_have_a_floor(p300, linear, tiny_recording, tiny_model):
    assert proven_floor(p300, linear, "robust", trials=50)
    assert proven_floor(p300, linear, "cancel") is proven_floor(p300, linear, "nullify-test") is None
    assert proven_floor(tiny_recording, tiny_model) is None


def test_a_users_module_of_three_classes_has_the_floor_that_trying_every_corner_gives():
    task = Task.of("mi", ch_names=["a", "b", "c"], sfreq=100, classes=["x", "y", "z"], window=(0.1, 0.13))
    recording = tiny.recording(task)
    x, labels = (torch.tensor(part) for part in recording.trials("test"))
    torch.manual_seed(0)
    module = nn.Sequential(nn.Flatten(), nn.Linear(9, 3), nn.LogSoftmax(1)).requires_grad_(False)
    corners = 0.3 * torch.tensor(list(product((-1, 1), repeat=9))).view(-1, 1, 3, 3)
    right = (module((x + corners).flatten(0, 1)).argmax(1).view(len(corners), -1) == labels).numpy()

    def balanced(correct):
        return np.mean([correct[..., labels == k].mean(-1) for k in range(3)], axis=0)

    floor = proven_floor(recording, adopt(recording, module), xi=0.3)
    assert floor["per_input"] == pytest.approx(balanced(right.all(0)))
    assert floor["template"] == pytest.approx(balanced(right).min(), abs=0.03)
