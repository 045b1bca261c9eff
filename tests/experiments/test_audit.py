import os
import time
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from stream_uap import Defence, InputError, Template, audit, craft, load_recording, train
from stream_uap.core.rates import balanced_interval
from stream_uap.experiments.audit.crew import Crew, Job
from stream_uap.experiments.audit.findings import audit_warnings, left_by, worst_of
from stream_uap.experiments.evaluator import Evaluator
from tests import tiny

QUICK = {"xi": 0.8, "steps": 10, "device": "cpu", "workers": 0}
SLOWER = msgspec.structs.replace(tiny.TASK, sfreq=tiny.TASK.sfreq - 1)


@pytest.fixture(scope="module")
def found(tiny_recording, tiny_model):
    own = {"attacks": "examples.momentum:momentum", "templates": {"mine": np.full((4, 30), 0.5)}}
    return audit(
        tiny_recording, tiny_model, defences="none,admit,guard", schedules="strike,loop,inside", **own | QUICK
    )


def test_it_covers_both_taps_every_attacker_and_the_users_own(found):
    tried = {
        (cell["tier"], cell["attacker"], cell["tap"]) for cell in found["grid"] if cell["defence"] == "guard"
    }
    assert tried >= {
        (tier, "aware", tap) for tier in ("template", "reactive") for tap in ("raw", "preprocessed")
    }
    assert {attacker for _, attacker, _ in tried} == {
        *("noise", "transfer", "query", "quiet", "physical", "unaware", "aware", "momentum", "mine")
    }
    assert all("alarm" in cell["score"]["attacked"] for cell in found["grid"] if cell["defence"] == "guard")


def test_it_leads_with_the_worst_that_a_live_jammer_can_do(found):
    for name, score in found["defences"].items():
        live = [cell for cell in found["grid"] if cell["defence"] == name and cell["tier"] != "per_input"]
        tiers = [found["tiers"][tier]["defences"][name] for tier in ("template", "reactive")]
        assert score == min(tiers, key=lambda one: one["attacked"]["balanced_accuracy"])
        assert score == found["tiers"][found["worst"][name]["tier"]]["defences"][name]
        assert found["lowest"][name] == min(map(left_by, live))
        low, high = found["intervals"][name]
        assert low <= score["attacked"]["balanced_accuracy"] <= high < low + 0.35
    assert found["defences"]["admit"]["attacked"]["balanced_accuracy"] < 0.2
    assert any("admit: it rejects most" in warning for warning in found["warnings"])


def test_the_verdict_is_never_kinder_than_a_tier():
    def cell(tier, validation, left):
        return {"tier": tier, "validation": validation, "score": {"attacked": {"balanced_accuracy": left}}}

    cells = [cell("template", 0.6, 0.1), cell("template", 0.4, 0.3), cell("reactive", 0.2, 0.7)]
    assert worst_of(cells) is cells[1]


def test_a_score_below_chance_counts_as_such(found):
    assert min(cell["validation"] for cell in found["grid"] if cell["defence"] == "none") < 0.1
    assert found["tiers"]["per_input"]["defences"]["none"]["attacked"]["balanced_accuracy"] < 0.1


def test_the_test_split_has_no_say_in_what_is_chosen(tiny_recording, tiny_model):
    """With the test labels swapped, the attack that does most harm there is another one."""
    in_test = tiny_recording.onsets >= tiny_recording.runs[-1].start
    swapped = replace(
        tiny_recording, labels=np.where(in_test, 1 - tiny_recording.labels, tiny_recording.labels)
    )
    ours, theirs = (
        audit(one, tiny_model, defences="none", schedules="strike", tap="raw", tiers="template", **QUICK)
        for one in (tiny_recording, swapped)
    )
    assert ours["worst"] == theirs["worst"]
    assert [cell["validation"] for cell in ours["grid"]] == [cell["validation"] for cell in theirs["grid"]]
    assert left_by(min(theirs["grid"], key=left_by)) + 0.2 < left_by(worst_of(theirs["grid"]))


class Gate(Defence):
    """Shuts out a loud trial's attack, by a threshold that passes no gradient."""

    def forward(self, x):
        loud = (x.mean(2).abs().amax(1) > 0.6) | (x.square().mean((1, 2)) > 1.9)
        return x, loud * 2.0


def test_it_searches_for_the_budget_that_slips_under_a_gate(tiny_recording, tiny_model):
    model = train(tiny_recording, defences=Gate, reuse=tiny_model, steps=tiny_model.settings["steps"])
    options = QUICK | {"xi": 2.0, "schedules": "strike", "tap": "preprocessed", "tiers": "template"}
    cells = {
        cell["attacker"]: cell for cell in audit(tiny_recording, model, defences="gate", **options)["grid"]
    }
    assert "L∞ 2," not in cells["quiet"]["threat"] and cells["unaware"]["score"]["attacked"]["rejected"] > 0.9


class Zigzag(Defence):
    """Rejects a trial whose first channel zigzags, which no attack on the classifier needs."""

    def forward(self, x):
        return x, (x[:, 0, ::2].mean(1) - x[:, 0, 1::2].mean(1)) / 0.9


def test_it_finds_the_attack_that_has_every_trial_rejected(tiny_recording, tiny_model):
    model = train(tiny_recording, defences=Zigzag, reuse=tiny_model, steps=tiny_model.settings["steps"])
    options = QUICK | {"schedules": "strike", "tap": "preprocessed", "tiers": "template"}
    found = audit(tiny_recording, model, defences="none,zigzag", **options)
    rejected = {cell["attacker"]: cell["score"]["attacked"]["rejected"] for cell in found["grid"]}
    assert rejected.pop("reject") == 1 and max(rejected.values()) < 0.5
    assert [cell["defence"] for cell in found["grid"] if cell["attacker"] == "reject"] == ["zigzag"]
    with pytest.raises(InputError, match="needs a defence that rejects"):
        craft(tiny_recording, model, method="reject")


class Onlooker(Crew):
    """Leaves to its worker all that it can. Otherwise a small audit would end before the worker had started."""

    def result(self, job):
        while job.product is None and not job.here:
            time.sleep(0.005)
        return super().result(job)


def test_workers_change_nothing(tiny_recording, tiny_model, monkeypatch):
    options = QUICK | {"defences": "none,robust", "schedules": "loop", "tap": "raw", "steps": 2}
    alone = audit(tiny_recording, tiny_model, **options)
    monkeypatch.setattr("stream_uap.experiments.audit.run.Crew", Onlooker)
    assert audit(tiny_recording, tiny_model, **options | {"workers": 1}) == alone


def test_a_job_that_fails_in_a_worker_or_kills_it_runs_here():
    ours = os.getpid()
    with Onlooker("attackers", 1) as crew:
        assert crew.result(crew.start("pid", Job(lambda _: os.getpid()))) != ours
        with pytest.raises(ZeroDivisionError):
            crew.result(crew.start("fails", Job(lambda _: 1 / 0)))
        assert crew.result(crew.start("kills", Job(lambda _: os.getpid() == ours or os._exit(1))))


def test_equal_waveforms_share_a_score_but_keep_their_own_targets(tiny_recording, tiny_model):
    plain = Template.from_array(np.full((4, 30), 0.5), tiny_model.task)
    own = {name: replace(plain, target=name) for name in tiny_model.task.classes}
    options = QUICK | {"schedules": "loop", "tap": "preprocessed", "tiers": "template", "steps": 1}
    grid = audit(tiny_recording, tiny_model, defences="none", templates=own, **options)["grid"]
    for name, template in own.items():
        cell = next(cell for cell in grid if cell["attacker"] == name)
        alone = Evaluator(tiny_recording, tiny_model, defences="none").steady_score(template)
        assert cell["score"] == alone["defences"]["none"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"templates": np.ones((4, 80))}, "template 1 reaches 1, over the audit's budget of 0.8"),
        ({"templates": Template.from_array(np.full(9, 20), tiny.TASK, tap="raw")}, "over the audit's budget"),
        ({"templates": Template.from_array(np.zeros(9), SLOWER)}, "template 1: .*Hz"),
        ({"tiers": "per-input"}, "needs the tier template or reactive"),
        ({"schedules": "epoch"}, "unknown live schedule"),
    ],
)
def test_what_would_not_be_an_audit_is_refused(tiny_recording, tiny_model, options, message):
    with pytest.raises(InputError, match=message):
        audit(tiny_recording, tiny_model, **options | QUICK)


def test_its_attackers_come_within_two_points_of_the_exact_optimum():
    recording = load_recording("p300.rec.npz")
    model = train(recording, arch="linear", robust_xi=0.05)
    found = audit(
        recording,
        model,
        xi=0.2,
        schedules="strike",
        tap="preprocessed",
        tiers="template,per-input",
        steps=40,
        trials=300,
    )
    for tier, found_there in found["tiers"].items():
        left = found_there["defences"]["none"]["attacked"]["balanced_accuracy"]
        assert left == pytest.approx(found["proven"]["none"][tier], abs=0.02)


def test_a_rare_class_widens_the_interval():
    even, rare = (np.diff(balanced_interval(0.7, np.array(counts))) for counts in ((180, 180), (45, 315)))
    assert rare > 1.4 * even


@pytest.mark.parametrize(("aware", "warns"), [(0.8, True), (0.5, False)])
def test_a_black_box_attack_that_beats_the_white_box_one_is_flagged(aware, warns):
    def cell(attacker, left):
        clean, attacked = ({"balanced_accuracy": one, "rejected": 0.0} for one in (0.9, left))
        score = {"clean": clean, "attacked": attacked}
        return {"defence": "x", "tier": "template", "attacker": attacker, "validation": left, "score": score}

    grid = [cell("query", 0.55), cell("aware", aware)]
    assert any("gradient masking" in warning for warning in audit_warnings(grid, 2)) == warns
