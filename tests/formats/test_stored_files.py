"""Files that released versions made from simulated data. They are never made again: every release must open them."""

import json
from pathlib import Path

import pytest

from stream_uap import evaluate, load_model, load_recording, load_template
from stream_uap.core.migrations import upgraded_from_1
from stream_uap.defences.restore import restore

V1 = Path(__file__).with_name("v1")


def decisions(log, defence):
    events = [
        event for event in map(json.loads, log.read_text("utf-8").splitlines()) if event["type"] == "trial"
    ]
    twins = [(event, event[stream][defence]) for event in events for stream in ("clean", "attacked")]
    return [(event["onset"], event["label"], one["predicted"], one["accepted"]) for event, one in twins]


@pytest.mark.parametrize(("model", "log"), [("ern.model.npz", "run.jsonl"), ("own.model.npz", "own.jsonl")])
def test_version_1_files_still_give_their_decisions(model, log, tmp_path):
    load_model(V1 / model).save(tmp_path / model)
    for victim in (load_model(V1 / model), load_model(tmp_path / model)):
        recording, template = load_recording(V1 / "ern.rec.npz"), load_template(V1 / "ern.npz")
        evaluate(recording, victim, template, log=tmp_path / log, placements=1, overwrite=True)
        for name in set(victim.defences) - {"guard"}:
            assert decisions(tmp_path / log, name) == decisions(V1 / log, name) != []
        assert all(list(restore(victim, name).parameters()) for name in victim.defences)


def test_a_version_1_guard_leaves_no_trial_to_the_plain_classifier():
    model = load_model(V1 / "ern.model.npz")
    assert model.defences == ("none", "admit-random", "guard") and model.parts["guard"] == (
        "cancel",
        "guarded",
    )
    parts, graphs = upgraded_from_1(model.task, {"none": b"plain", "robust": b"robust", "guard": b"guarded"})
    assert (parts["guard"], graphs["guard"]) == (("cancel", "robust"), b"robust")


def test_a_version_1_log_still_plays(cli):
    code, out, _ = cli("dashboard", "--log", V1 / "run.jsonl", "--speed", "max", "--json")
    assert (code, json.loads(out)["trials"]) == (0, 16)
