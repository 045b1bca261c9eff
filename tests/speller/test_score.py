import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_uap import InputError
from stream_uap.core.chunk import Flash
from stream_uap.core.outcome import Decision, Outcome, Setting
from stream_uap.core.score import Scoreboard
from stream_uap.core.speller import evidence
from stream_uap.core.speller.grid import Grid, SpellerSetting, Spelling
from stream_uap.core.speller.reading import by_witness
from stream_uap.core.speller.score import bits
from stream_uap.ui.speller import speller_view

GRID = Grid(("ABC", "DEF", "GHI"), flash_seconds=0.25, pause_seconds=4.0)


def decision(code, letter, sure=0.9, accepted=True):
    p = sure if code in GRID.codes_of(GRID.characters.index(letter)) else 1 - sure
    return Decision(int(p < 0.5), accepted, (p, 1 - p))


def scored(meant, attack, *, lost=(), distinct=None, word="III", **reading):
    """Four rounds a character. `attack(character, round, code)` gives the jammed decision."""
    speller = SpellerSetting(GRID, spelling=Spelling(word), **reading)
    board = Scoreboard(
        Setting(classes=("target", "other"), defences=("none",), distinct=distinct, speller=speller)
    )
    for trial in sorted(set(range(24 * len(meant))) - set(lost)):
        (character, place), code = divmod(trial, 24), trial % 6 + 1
        clean, attacked = decision(code, meant[character]), attack(character, place // 6, code)
        twins = {"clean": {"none": clean}, "attacked": {"none": attacked}}
        flash = Flash(code, character, place, 24)
        board.add(Outcome(trial=trial, onset=trial, label=clean.predicted, flash=flash, **twins))
    return board.summary()["defences"]["none"]["speller"]


def test_each_character_is_right_hijacked_refused_or_wrong():
    score = scored("AAAAI", lambda at, _, code: decision(code, "AIBAI"[at], accepted=at != 3))
    attacked = score["attacked"]
    assert (score["clean"]["typed"], attacked["typed"]) == ("AAAAI", "AIB?I")
    assert [attacked[key] for key in ("right", "hijacked", "refused", "wrong", "n")] == [
        0.4,
        0.2,
        0.2,
        0.2,
        5,
    ]
    assert score["clean"]["bits_per_minute"] == pytest.approx(60 * math.log2(9) / 10, abs=1e-3)


def test_scores_are_summed_over_the_rounds_that_are_allowed():
    def late_truth(_, at, code):
        return decision(code, "A", 0.8) if at else decision(code, "I", 0.9)

    assert [one["hijacked"] for one in scored("A", late_truth)["attacked"]["by_rounds"]] == [1, 1, 0, 0]
    assert scored("A", late_truth, limit=2)["attacked"]["typed"] == "I"


def test_it_stops_once_it_is_sure_and_refuses_if_it_never_is():
    score = scored("AB", lambda at, _, code: decision(code, "AB"[at], 0.55), stop_at=0.99)
    assert (score["clean"]["typed"], score["clean"]["rounds"]) == ("AB", 2)
    assert score["clean"]["bits_per_minute"] == pytest.approx(60 * math.log2(9) / 7, abs=1e-3)
    assert (score["attacked"]["typed"], score["attacked"]["bits_per_minute"]) == ("??", 0)


def test_lost_flashes_cost_evidence_and_a_loop_adds_nothing_to_n():
    def hijack(_, __, code):
        return decision(code, "I")

    assert scored("ABC", hijack, lost=[23, *range(24, 40)])["clean"]["typed"] == "AC"
    looped = scored("ABAB", hijack, distinct=48)["attacked"]
    assert (looped["n"], looped["attempts"]) == (2, 4)


def test_bits_are_wolpaws():
    assert bits(0.9, 0, 36) == pytest.approx(4.188, abs=1e-3)
    assert bits(0.5, 0.5, 36) == pytest.approx(math.log2(36) / 2)
    assert bits(0, 0, 36) == bits(0, 1, 36) == 0


def witnessed(keen, wary, usual=1.4, stop_at=None):
    """After 16 rounds, with standard errors of 0.1 and 0.25."""
    scores = np.array(
        [evidence.Testimony(*pair, 0.4, 1.0, usual, swing=1.4) for pair in zip(keen, wary, strict=True)]
    )
    return by_witness(GRID, scores, np.array(16), stop_at)


CALM, CONTESTED = [1, 0, 0] * 2, [1, 0, 1] * 2


@pytest.mark.parametrize(
    ("keen", "wary", "more", "typed"),
    [
        (CALM, [1.2, 0, 0] * 2, {"usual": 1.2}, "A"),
        (CALM, [0.7, 0, 0.6] * 2, {}, None),  # a cancelled response shows in the wary scores
        (CALM, [0.6, 0, 0.55, 1.9, 0, 0], {}, None),  # in one line alone, too
        (CALM, [0, 0.1, 0] * 2, {"usual": 0.6}, "A"),  # a weak user, for whom the keen filter must do
        ([1, 0, 3] * 2, [0.9, 0, 0.1] * 2, {}, "A"),  # a rival that the wary filter hardly sees
        ([1, 0, 3] * 2, [0.9, 0, 0.1] * 2, {"usual": 0.8}, None),  # a lead that a canceller could forge
        (CONTESTED, [0.9, 0, 0.8, 2.8, 0, 0.8], {"usual": 0.8}, None),  # a column that could be forged
        (CONTESTED, [2.5, 0, 2.47] * 2, {}, None),  # a tie
        (CONTESTED, [1.3, 0, 1.0] * 2, {"usual": 0.8}, None),
        (CONTESTED, [1.9, 0, 1.0] * 2, {"usual": 0.8}, "A"),  # beyond a jammer's reach
        (
            [0.35, -0.35, 1] * 2,
            [0.8, 0, 0.7] * 2,
            {"usual": 0.6},
            None,
        ),  # the user's hidden among uneven lines
    ],
)
def test_the_witness_types_only_what_is_calm_or_won(keen, wary, more, typed):
    cell, accepted, _ = witnessed(keen, wary, **more)
    assert (GRID.characters[cell] if accepted else None) == typed


@pytest.mark.parametrize(("keen", "accepted"), [([1.3, 0.5, 0] * 2, True), ([1.3, 0, 0.5] * 2, False)])
def test_the_lines_beside_the_users_may_respond_a_little(keen, accepted):
    assert witnessed(keen, [0] * 6, usual=0.6).accepted == accepted


@given(st.floats(0, 1), st.floats(0, 1), st.floats(1.1, 3))
def test_without_noise_no_jammer_within_the_budget_wins_a_character(lift, press, response):
    """It lifts A's lines and presses the user's, each by at most 1, and together by at most the swing."""
    wary = [lift, 0, response - min(press, 1.4 - lift)] * 2
    cell, accepted, _ = witnessed(CONTESTED, wary)
    assert not (accepted and GRID.characters[cell] == "A")


def test_the_witness_stops_early_only_once_a_cancelled_user_is_that_unlikely():
    stops = [witnessed(CALM, [1.2, 0, 0] * 2, stop_at=stop_at).sure for stop_at in (None, 0.9, 0.999)]
    assert stops == [False, True, False]


def test_words_are_taken_as_people_type_them():
    grid = Grid.of(" 6X6")
    assert "".join(grid.characters[cell] for cell in grid.cells("no 1")) == "NO_1"
    with pytest.raises(InputError, match="the grid has no 'é'"):
        grid.cells("café")


@pytest.mark.parametrize("text", ["6", "1x6", "0x0", "12x12", "AB/C", "AB/CA", "AB/C?", "AB/C\x1b"])
def test_a_bad_grid_is_refused(text):
    with pytest.raises(InputError, match="grid"):
        Grid.of(text)


def test_free_spelling_shows_what_was_typed_though_nothing_is_scored():
    speller = SpellerSetting(GRID, spelling=Spelling("I"))
    board = Scoreboard(Setting(classes=("target", "other"), defences=("none",), speller=speller))
    for trial in range(48):
        code, (character, place) = trial % 6 + 1, divmod(trial, 24)
        twins = {"clean": {"none": decision(code, "A")}, "attacked": {"none": decision(code, "I")}}
        board.add(
            Outcome(trial=trial, onset=trial, label=-1, flash=Flash(code, character, place, 24), **twins)
        )
    summary = board.summary()
    shown = "".join(map(str, speller_view(summary["defences"], summary["speller"])))
    assert "No character" in shown and shown.split()[-3:] == ["none", "typed", "II"]
