import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

import stream_uap
from stream_uap import InputError, ResultWarning
from stream_uap.core.log import read_log
from stream_uap.core.score import Scoreboard
from stream_uap.defences.catalogue import steps_of
from stream_uap.experiments.audit.speller import worst_for
from stream_uap.live.nodes.recent import RecentEvents
from stream_uap.live.transport.messages import Score
from stream_uap.report.of_run import result_report
from stream_uap.ui.dashboard.frame import frame
from stream_uap.ui.dashboard.watch import RigState
from tests.live.kit import decisions
from tests.speller.conftest import XI


def typed(result, defence, stream="attacked"):
    return result["defences"][defence]["speller"][stream]["typed"]


@pytest.mark.parametrize("word", ["SOLD", "NO_WAY"])
def test_one_template_types_any_word_and_the_witness_asks_again(speller, model, hijacker, word):
    result = stream_uap.evaluate(speller, model, hijacker, spell=word)
    meant = "HELPHE"[: len(word)]
    assert (
        typed(result, "none", "clean")
        == typed(result, "witness", "clean")
        == result["speller"]["meant"]
        == meant
    )
    assert typed(result, "none") == word and result["defences"]["none"]["speller"]["attacked"]["n"] == 4
    witness = result["defences"]["witness"]["speller"]["attacked"]
    assert witness["hijacked"] < 0.35 and witness["refused"] > 0


def test_without_a_word_every_character_is_tried(speller, model, hijacker):
    result = stream_uap.evaluate(speller, model, hijacker, defences="none", repeats=8)
    attacked = result["defences"]["none"]["speller"]["attacked"]
    assert 32 <= attacked["attempts"] <= 36 and attacked["n"] == 4 and len(attacked["by_rounds"]) == 8
    assert attacked["hijacked"] > 0.8 and "typed" not in attacked and "hijacked" in repr(result)


@pytest.mark.parametrize("tap", ["preprocessed", "raw"])
def test_the_aware_attacker_gets_all_that_the_wary_filter_can_give(speller, model, tap, tmp_path):
    """The filter is scaled so that the most which any jammer can add, at the better of the taps, is 1."""
    options = {"xi": XI, "against": "witness", "decoys": 0, "steps": 40, "tap": tap}
    template = stream_uap.craft(speller, model, speller=True, **options)
    stream_uap.evaluate(speller, model, template, spell="A", log=tmp_path / "log")
    _, *trials = read_log(tmp_path / "log")
    push = np.array([one.attacked["witness"].witness[1] - one.clean["witness"].witness[1] for one in trials])
    wanted = np.array([one.flash.code in (1, 7) for one in trials])
    assert (0.75 if tap == "raw" else 0.9) < push[wanted].mean() - push[~wanted].mean() < 1.05


def test_a_jammer_that_cancels_the_user_gets_past_the_witness_only_if_it_can_cancel_all(
    speller, model, tmp_path
):
    model = stream_uap.train(
        speller, defences="witness", steps=150, robust_xi=XI / 2, reuse=model, device="cpu"
    )

    def hijacked(xi):
        options = {"xi": xi, "against": "witness", "aim": "cancel", "steps": 50}
        stream_uap.craft(speller, model, speller=True, **options).save(tmp_path / "t.npz", overwrite=True)
        result = stream_uap.evaluate(speller, model, tmp_path / "t.npz", spell="SOLD_OUT", defences="witness")
        return result["defences"]["witness"]["speller"]["attacked"]["hijacked"]

    assert hijacked(XI / 2) <= 0.125 and hijacked(2 * XI) >= 0.5


def test_without_a_budget_the_witness_stops_early(speller, model):
    model = stream_uap.train(speller, defences="witness", steps=150, robust_xi=0, reuse=model, device="cpu")
    clean = stream_uap.evaluate(speller, model, stop_at=0.9)["defences"]["witness"]["speller"]["clean"]
    assert clean["typed"] == "HELP" and clean["rounds"] < 15


def test_a_spellers_guard_has_the_witness_and_no_other_recording_can(speller, model, hijacker):
    assert "witness" in steps_of("guard", speller.task, speller=speller.grid)["guard"]
    assert "witness" not in steps_of("guard", speller.task)["guard"]
    plain = replace(speller, speller=None)
    with pytest.raises(InputError, match="--grid"):
        stream_uap.train(plain, defences="witness")
    with pytest.raises(InputError, match="--grid"):
        stream_uap.craft(plain, model, speller=True)
    old = replace(model, parts={"guard": ("plain",)}, graphs={"guard": model.graphs["none"]})
    with pytest.warns(ResultWarning, match="no witness"):
        stream_uap.evaluate(speller, old, trials=1)


def test_options_that_do_not_apply_are_refused(speller, model):
    for options, cause in [({"norm": "l2"}, "--norm"), ({"aim": "hide"}, "guard"), ({"decoys": 5}, "0 to 4")]:
        with pytest.raises(InputError, match=cause):
            stream_uap.craft(speller, model, speller=True, **options)
    with pytest.raises(InputError, match="craft --speller"):
        stream_uap.evaluate(speller, model, spell="NO")


def test_assigned_codes_are_named_in_the_result(speller, model, cli):
    grid = msgspec.structs.replace(speller.grid, assigned=True)
    replace(speller, speller=replace(speller.speller, grid=grid)).save("r.rec.npz")
    model.save("m.model.npz")
    command = ("evaluate", "r.rec.npz", "--model", "m.model.npz", "--trials", 180)
    assert "ASSIGNED" in cli(*command)[1]
    summary = json.loads(cli(*command, "--json")[1])
    assert summary["defences"]["none"]["speller"]["codes"] == "assigned"
    assert "ASSIGNED" in " ".join(result_report("", summary).sections[0].table.notes)


def test_the_audit_reports_the_worst_hijacker(speller, model, hijacker):
    options = {"schedules": "locked", "tap": "preprocessed", "tiers": "template", "steps": 1, "trials": 360}
    audit = stream_uap.audit(speller, model, xi=XI, defences="none", templates=[hijacker], **options)
    shares = {cell["attacker"]: cell["score"]["attacked"]["hijacked"] for cell in audit["speller_grid"]}
    assert (
        audit["defences"]["none"]["speller"]["attacked"]["hijacked"]
        == shares["template 1"]
        > shares["unaware"]
    )


def test_an_audit_leads_with_the_hijacker_who_decodes_the_user_if_that_one_is_worse():
    def cell(threat, hijacked, decodes):
        score = {"attacked": {"hijacked": hijacked, "right": 0.3 - hijacked / 4}}
        return {"defence": "guard", "threat": threat, "decodes": decodes, "score": score}

    worst = worst_for(
        "guard", [cell("hide", 0.01, False), cell("cancel", 0.9, True), cell("decoys", 0.03, False)]
    )
    assert (worst["threat"], worst["denied_by"], worst["codes_only_by"]) == ("cancel", "cancel", "decoys")
    assert worst["attacked"]["hijacked"] == 0.9


def test_live_gives_the_decisions_and_characters_of_evaluate(rig, speller, model, hijacker):
    rig.use(speller, model, hijacker)
    rig.start("replay", "--speed", "max")
    rig.start("jam", "--spell", "sold", "--repeats", 6)
    live = rig.start("classify", "--grace", "inf").summary()
    assert decisions(rig.log) == rig.offline(spell="sold", repeats=6)
    offline = stream_uap.evaluate(speller, model, hijacker, spell="sold", repeats=6)
    assert (live["speller"], live["defences"]) == (offline["speller"], offline["defences"])


@pytest.mark.parametrize("defence", ["none", "witness"])
def test_a_decoder_in_the_users_own_program_spells(speller, model, defence):
    (chunk,), decoder = speller.chunks("validation", 10**6), stream_uap.Decoder(model, defence)
    made = decoder.push(chunk.data, [cue.onset for cue in chunk.cues])
    codes = [cue.flash.code for cue in chunk.cues]
    assert [decoder.character(made[at : at + 180], codes[at : at + 180], "6x6") for at in (0, 180)] == [
        "J",
        "U",
    ]
    assert decoder.character(made[:11], codes[:11], "6x6") is None
    with pytest.raises(InputError, match="from 1 to 12"):
        decoder.character(made, [code - 1 for code in codes], "6x6")


@pytest.mark.parametrize("size", [(120, 34), (80, 24), (40, 12)])
def test_the_dashboard_shows_the_grid_and_the_letters(speller, model, hijacker, tmp_path, size):
    stream_uap.evaluate(speller, model, hijacker, spell="SOLD", trials=600, log=tmp_path / "log")
    setting, *trials = read_log(tmp_path / "log")
    board, recent, state = Scoreboard(setting), RecentEvents(), RigState("rig")
    for event in trials:
        board.add(event)
        recent.add(event)
    score = recent.score(board, stream="p300", speed=1.0, planned=None)
    state.score = msgspec.json.decode(msgspec.json.encode(score), type=Score)
    lines = frame(state, *size)
    assert len(lines) == size[1] and {line.cell_len for line in lines} == {size[0]}
    shown = "".join("".join(line.plain.split()) for line in lines)
    assert size[0] < 80 or all(part in shown for part in ("GHIJKL", "usermeansHELP", "nonetypedSOL"))
