"""Files that released versions made from simulated data. They are never made again: every release must open them."""

import json
from pathlib import Path

import pytest

from stream_uap import evaluate, load_model, load_recording, load_template
from stream_uap.defences.defended import restore

V1 = Path(__file__).with_name("v1")


def trials(log):
    events = map(json.loads, log.read_text("utf-8").splitlines())
    return [
        [event[key] for key in ("onset", "label", "clean", "attacked")]
        for event in events
        if event["type"] == "trial"
    ]


@pytest.mark.parametrize(("model", "log"), [("ern.model.npz", "run.jsonl"), ("own.model.npz", "own.jsonl")])
def test_version_1_files_still_give_their_decisions(model, log, tmp_path):
    victim = load_model(V1 / model)
    evaluate(
        load_recording(V1 / "ern.rec.npz"),
        victim,
        load_template(V1 / "ern.npz"),
        log=tmp_path / log,
        placements=1,
    )
    assert trials(tmp_path / log) == trials(V1 / log) != []
    assert all(list(restore(victim, name).parameters()) for name in victim.defences)


def test_a_version_1_log_still_plays(cli):
    code, out, _ = cli("dashboard", "--log", V1 / "run.jsonl", "--speed", "max", "--json")
    assert (code, json.loads(out)["trials"]) == (0, 16)
