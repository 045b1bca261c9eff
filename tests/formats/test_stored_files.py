"""Files that released versions made from simulated data. They are never made again: every release must open them."""

import json
from pathlib import Path

import numpy as np
import pytest

from stream_uap import evaluate, load_model, load_recording, load_template
from stream_uap.core.jammer import Jammer
from stream_uap.core.migrations import upgraded_from_1
from stream_uap.core.reactive import LockedReaction, Steering
from stream_uap.core.speller.grid import Spelling
from stream_uap.defences.restore import restore
from tests.tiny import through

V1, V2 = (Path(__file__).with_name(name) for name in ("v1", "v2"))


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


@pytest.mark.parametrize(("name", "options"), [("mi", {}), ("speller", {"spell": "XY"})])
def test_version_2_files_still_give_their_decisions(name, options, tmp_path):
    """`mi` has a reactive jammer and a user's defence, and `speller` the codes, a hijacker and the witness."""
    recording, model, template = (V2 / f"{name}{end}" for end in (".rec.npz", ".model.npz", ".npz"))
    score = evaluate(recording, model, template, log=tmp_path / "log", **options)
    assert len(score["defences"]) > 1 and score["defences"]["none"]["asr"] > 0
    for defence in score["defences"]:
        assert decisions(tmp_path / "log", defence) == decisions(V2 / f"{name}.jsonl", defence) != []
        assert list(restore(load_model(model), defence).parameters())


@pytest.mark.parametrize(("name", "kind"), [("locked", LockedReaction), ("steering", Steering)])
def test_version_2_jammers_still_add_the_same_numbers(name, kind):
    """NAME.added.npy holds every eighth sample of what it added to the speller's test split."""
    recording, template = load_recording(V2 / "speller.rec.npz"), load_template(V2 / f"{name}.npz")
    stream = {"ch_names": recording.task.ch_names, "sfreq": recording.task.sfreq, "grid": recording.grid}
    jammed, clean = (
        through(Jammer(template, gain=gain, spelling=Spelling("XY"), **stream), recording.chunks("test"))
        for gain in (1, 0)
    )
    assert isinstance(template.reaction, kind)
    np.testing.assert_allclose((jammed - clean)[::8], np.load(V2 / f"{name}.added.npy"), atol=1e-3)


def test_a_version_1_guard_leaves_no_trial_to_the_plain_classifier():
    model = load_model(V1 / "ern.model.npz")
    assert model.defences == ("none", "admit-random", "guard") and model.parts["guard"] == (
        "cancel",
        "guarded",
    )
    parts, graphs = upgraded_from_1(model.task, {"none": b"plain", "robust": b"robust", "guard": b"guarded"})
    assert (parts["guard"], graphs["guard"]) == (("cancel", "robust"), b"robust")


@pytest.mark.parametrize(("log", "trials"), [(V1 / "run.jsonl", 16), (V2 / "speller.jsonl", 48)])
def test_a_log_still_plays(cli, log, trials):
    code, out, _ = cli("dashboard", "--log", log, "--speed", "max", "--json")
    assert (code, json.loads(out)["trials"]) == (0, trials)
