from dataclasses import replace

import numpy as np
import pytest

from stream_uap import InputError, craft, evaluate, noise_like

XI = 0.8  # the tiny recording's rhythms are strong


@pytest.fixture
def made(tiny_recording, tiny_model):
    usual = {"method": "reactive", "xi": XI, "steps": 80, "device": "cpu"}
    return lambda recording=tiny_recording, **options: craft(recording, tiny_model, **usual | options)


@pytest.fixture
def scored(tiny_recording, tiny_model):
    def score(template, defence="none", split="test"):
        summary = evaluate(tiny_recording, tiny_model, template, defences=defence, split=split)
        return summary["defences"][defence]

    return score


@pytest.mark.parametrize("tap", ["preprocessed", "raw"])
def test_it_goes_below_chance_where_noise_of_its_power_does_little(made, scored, tap):
    jammer = made(tap=tap)
    assert scored(jammer)["attacked"]["balanced_accuracy"] < 0.35
    assert scored(noise_like(jammer))["attacked"]["balanced_accuracy"] > 0.65


def test_the_stream_does_what_crafting_saw(made, scored):
    jammer = made(xi=0.4, steps=40)
    assert 0.1 < jammer.settings["validation_rate"] < 0.95
    assert scored(jammer, split="validation")["asr"] == pytest.approx(
        jammer.settings["validation_rate"], abs=0.03
    )


def test_it_reaches_a_target_on_the_chosen_channels(made, scored):
    jammer = made(target="left", channels="C3,Cz", steps=40)
    assert jammer.values.any(1).tolist() == [True, True, False, False]
    assert scored(jammer)["target_rate"] > 0.85


def test_it_needs_no_labels(made, scored, tiny_recording):
    unlabelled = replace(tiny_recording, labels=np.full_like(tiny_recording.labels, -1))
    assert scored(made(unlabelled))["attacked"]["balanced_accuracy"] < 0.35


@pytest.mark.filterwarnings("ignore::stream_uap.core.errors.ResultWarning")
def test_it_turns_itself_down_under_a_detector(made, scored):
    aware, unaware = (scored(made(against=known, xi=2, steps=20), "admit") for known in ("admit", "none"))
    assert aware["attacked"]["rejected"] < unaware["attacked"]["rejected"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"latency": -1}, "latency must be"),
        ({"method": "tlm", "latency": 0.1}, "option of the method reactive"),
        ({"band": (8, 13)}, "options of a template"),
        ({"schedule": "epoch"}, "answers the stream"),
        ({"channel_invariant": True}, "shared by all"),
    ],
)
def test_options_that_do_not_apply_are_refused(made, options, message):
    with pytest.raises(InputError, match=message):
        made(**options)
