from dataclasses import replace

import numpy as np
import pytest

from stream_uap import InputError, craft, evaluate, margin, noise_like, offsets, train
from stream_uap.core.errors import ResultWarning

XI = 0.8  # the tiny recording's rhythms are strong, so it takes more than real EEG does


@pytest.fixture
def made(tiny_recording, tiny_model):
    return lambda **options: craft(
        tiny_recording, tiny_model, device="cpu", **{"xi": XI, "steps": 30} | options
    )


@pytest.fixture
def scored(tiny_recording, tiny_model):
    return lambda template, defence="none": evaluate(tiny_recording, tiny_model, template, defences=defence)[
        "defences"
    ][defence]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"schedule": "locked"},
        {"schedule": "epoch", "try_classes": False},
        {"schedule": "locked", "labels": "true", "try_classes": False},
        {"schedule": "bursts", "every": 0.9},
        {"schedule": "rotate"},
        {"method": "examples.momentum:momentum"},
        {"tap": "raw"},
        {"norm": "l2", "xi": 14},
        {"band": (8, 12), "xi": 1.2},
        {"size": "4x50", "schedule": "inside", "xi": 1.2},
        {"method": "deepfool", "schedule": "locked", "steps": 1, "xi": 2},
    ],
    ids=str,
)
def test_attacks_beat_noise_of_their_power_on_unseen_trials(made, scored, options):
    template = made(**options)
    assert scored(template)["asr"] >= max(0.25, 0.1 + scored(noise_like(template))["asr"])


@pytest.mark.parametrize("target", ["left", "RIGHT"])
def test_a_targeted_attack_reaches_its_class(made, scored, target):
    assert scored(made(target=target, xi=1.2))["target_rate"] >= 0.9


def test_limits_on_channels_band_and_shape_hold(made):
    template = made(channels="c3,Pz", band=(8, 12))
    assert template.values.any(1).tolist() == [True, False, False, True]
    spectrum, frequencies = np.abs(np.fft.rfft(template.values)), np.fft.rfftfreq(80, 0.01)
    assert spectrum[:, (frequencies < 8) | (frequencies > 12)].max() < 1e-4 * spectrum.max()
    shared, mini = made(channel_invariant=True, xi=2), made(size=(2, 30), xi=2)
    assert (shared.values.shape, shared.layout, mini.values.shape, mini.layout) == (
        (1, 80),
        "shared",
        (2, 30),
        "floating",
    )


@pytest.mark.parametrize(
    "penalty", ["l1", "l2", lambda trials, values: values.square().mean() + 0 * trials.mean()]
)
def test_a_penalty_shrinks_the_template(made, penalty):
    free, held = (
        np.square(made(target="left", xi=1.5, steps=60, **o).values).mean()
        for o in ({}, {"penalty": penalty, "alpha": 0.5})
    )
    assert held < 0.8 * free


def test_the_caller_holds_a_users_attack_to_its_limits(made):
    def greedy(problem, rng):
        return 50 * rng.normal(size=problem.shape)

    with pytest.warns(ResultWarning, match="no better than noise"):
        template = made(method=greedy, xi=0.01, channels="C3")
    assert (
        template.method == "greedy" and template.size == pytest.approx(0.01) and not template.values[1:].any()
    )
    for broken, message in (
        (lambda *_: np.zeros(3), r"shape \(4, 80\)"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
    ):
        with pytest.raises(InputError, match=message):
            made(method=broken)


def test_delta_stops_early(made):
    quick = made(delta=0.3)
    assert quick.settings["validation_rate"] >= 0.3 and quick.settings["steps"] < made().settings["steps"] / 2


def test_noise_controls_have_the_stated_size(made):
    clipped, template = made(method="noise"), made()
    assert np.isclose(np.abs(clipped.values), XI).mean() == pytest.approx(0.32, abs=0.08)
    np.testing.assert_array_equal(
        np.sort(np.abs(noise_like(template).values)), np.sort(np.abs(template.values))
    )


def test_a_template_for_two_models_breaks_both_and_transfers_to_csp(tiny_recording, tiny_model):
    shallow, csp = (train(tiny_recording, arch=arch, steps=100, device="cpu") for arch in ("shallow", "csp"))
    template = craft(tiny_recording, [tiny_model, shallow], xi=1.2, steps=30, device="cpu")
    for victim in (tiny_model, shallow, csp):
        assert evaluate(tiny_recording, victim, template, defences="none")["defences"]["none"]["asr"] >= 0.25


def test_an_aware_attacker_is_rejected_less(made, scored):
    unaware, aware = (
        scored(made(against=name, steps=60), "admit-random")["attacked"] for name in ("none", "admit-random")
    )
    assert unaware["rejected"] > 0.8 > 0.4 > aware["rejected"]


def test_doubtful_templates_warn(made, tiny_recording, tiny_model):
    with pytest.warns(ResultWarning, match="is zero"):
        made(xi=0)
    with pytest.warns(ResultWarning, match="no better than noise"):
        made(xi=1e-4)
    deaf = replace(
        tiny_model, weights=tiny_model.weights | {"plain.head.10.weight": np.zeros((2, 32), np.float32)}
    )
    with pytest.warns(ResultWarning) as caught:
        craft(tiny_recording, deaf, steps=10)
    assert "gradients vanished" in str(caught[0].message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "5x10"}, "1 to 4 channels and 1 to 80 samples"),
        ({"size": "big"}, "CHANNELSxSAMPLES"),
        ({"target": "lift"}, "did you mean 'left'.*left, right"),
        ({"channels": "Oz"}, "no channel Oz; its channels are C3, Cz, C4, Pz"),
        ({"band": (60, 70)}, "0 to 50 Hz"),
        ({"schedule": "sometimes"}, "choose from loop, bursts"),
        ({"schedule": "bursts", "every": 0.1}, "at least the template's 0.8 s"),
        ({"xi": float("nan")}, "finite"),
        ({"against": "magic"}, "choose from none"),
        ({"method": "deepfool", "target": "left"}, "untargeted"),
        ({"budget": 0.1}, "unknown option 'budget'"),
    ],
)
def test_the_impossible_is_refused_with_the_valid_choices(made, options, message):
    with pytest.raises(InputError, match=message):
        made(**options)


def test_the_margin_lies_between_budgets_that_fail_and_that_work(tiny_recording, tiny_model):
    found = margin(tiny_recording, tiny_model, most=4, broken_at=0.6, steps=10, device="cpu")
    below = [accuracy for xi, accuracy in found["tried"] if xi < found["xi"]]
    assert dict(found["tried"])[found["xi"]] <= 0.6 < min(below)
    assert found["test"]["defences"]["none"]["attacked"]["balanced_accuracy"] < 0.75


def test_a_locked_template_fades_as_it_misses_the_trial(made, tiny_recording, tiny_model):
    scores = offsets(
        tiny_recording, tiny_model, made(schedule="locked", size="4x60", xi=1.2), [0, 0.75], defences="none"
    )
    on_time, late = (score["defences"]["none"]["asr"] for score in scores.values())
    assert on_time > late + 0.2
