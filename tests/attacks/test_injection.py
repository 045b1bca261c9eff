import numpy as np
import pytest
import torch

from stream_uap.attacks.batches import VictimBatches
from stream_uap.attacks.injection import Form, Injection
from stream_uap.attacks.universal.deepfool import deepfool
from stream_uap.core.jammer import Jammer
from stream_uap.core.lane import Lane
from stream_uap.core.schedule import SCHEDULES, STRIKES, Schedule
from stream_uap.core.template import Budget, Template
from stream_uap.defences.restore import restore
from stream_uap.models.training.trials import trials_of
from tests.tiny import TASK

CPU = torch.device("cpu")


class OneSeed:
    """Stands in for a generator, so that training draws the placement that the jammer with seed 5 does."""

    def integers(self, high, size):
        return np.full(size, 5)


def streamed(recording, template):
    lane, chunks = Lane(TASK, {}, tap=template.tap), recording.chunks("test")
    jammer = Jammer(template, ch_names=TASK.ch_names, sfreq=TASK.sfreq, seed=5)
    return torch.tensor(
        np.stack([verdict.trial for chunk in chunks for verdict in lane.push(jammer.push(chunk))])
    )


def rendered(recording, schedule, rows, layout, microvolts=None, **errors):
    form = Form(
        TASK,
        rows,
        60,
        layout,
        Schedule(schedule, 0.03, parts=1 + (schedule == "rotate")).changed(**errors),
        microvolts,
    )
    values = torch.rand(rows, 60, generator=torch.Generator().manual_seed(0)) * 0.4 - 0.2
    trials = trials_of(recording, "test", CPU)
    injection = Injection(form, trials)
    tap = "raw" if microvolts else "preprocessed"
    template = Template(values.numpy(), TASK, Budget(0.2), form.schedule, tap, layout, microvolts)
    ours = injection.render(values, injection.land(np.arange(len(trials)), OneSeed()))
    return ours, streamed(recording, template) - trials.windows()


@pytest.mark.parametrize("schedule", [name for name in SCHEDULES if name not in ("epoch", *STRIKES)])
@pytest.mark.parametrize(("rows", "layout"), [(4, "fixed"), (2, "floating"), (1, "shared")])
@pytest.mark.parametrize("errors", [{}, {"gain_error": 0.5, "clock_error": 0.1, "missing": 0.25}], ids=len)
def test_training_sees_what_the_jammer_adds(tiny_recording, schedule, rows, layout, errors):
    torch.testing.assert_close(*rendered(tiny_recording, schedule, rows, layout, **errors), atol=1e-5, rtol=0)


@pytest.mark.parametrize("schedule", ["loop", "locked"])
def test_the_raw_tap_is_trained_through_the_real_filter(tiny_recording, schedule):
    ours, real = rendered(tiny_recording, schedule, 4, "fixed", microvolts=8.0)
    assert (ours - real).norm() < 0.15 * real.norm()


@pytest.mark.parametrize("groups", [1, 4, 8])
def test_cached_stems_give_the_plain_logits_and_gradients(tiny_recording, tiny_model, groups):
    victim, trials = restore(tiny_model), trials_of(tiny_recording, "train", CPU)
    batches = VictimBatches([victim], trials, Form(TASK, 4, 80, "fixed", Schedule()), size=8)
    added = (0.2 * torch.randn(groups, 4, 80)).requires_grad_()
    fast = batches.attack(batches.batch(1), added)[0].logits
    plain = victim.network.plain_forward(trials.windows()[8:16] + added.repeat_interleave(8 // groups, 0))
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(y[:, 0].sum(), added)[0] for y in (fast, plain)), atol=1e-4, rtol=0
    )


def test_deepfool_steps_to_the_nearest_boundary_of_a_linear_classifier():
    weights, x = (
        torch.tensor([[0.0, 0.0], [1.0, 0.0], [0.0, 4.0]]),
        torch.tensor([[-1.0, -2.0], [-3.0, -0.5]]),
    )
    step = deepfool(lambda point: point @ weights.T, x, overshoot=0.02)
    torch.testing.assert_close(step, 1.02 * torch.tensor([[1.0, 0.0], [0.0, 0.5]]), atol=1e-3, rtol=0)
