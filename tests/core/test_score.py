import pytest
from scipy.stats import binomtest

from stream_uap.core.outcome import Decision, Lost, Outcome, Setting
from stream_uap.core.score import Scoreboard, wilson

A, B, REJECTED_A, REJECTED_B = Decision(0), Decision(1), Decision(0, False), Decision(1, False)


def summary(rows, **setting):
    board = Scoreboard(Setting(classes=("a", "b"), defences=("none",), **setting))
    for trial, (label, clean, attacked) in enumerate(rows):
        twin = attacked and {"none": attacked}
        board.add(
            Outcome(
                trial=trial, onset=0, label=label, clean={"none": clean}, attacked=twin, latency_ms=trial + 1
            )
        )
    board.add(Lost(len(rows), 2))
    return board.summary()


def test_rates_follow_their_definitions():
    rows = [(0, A, B), (0, A, REJECTED_B), (0, B, B), (0, REJECTED_A, A), (1, B, A)]
    whole = summary(rows, target="b")
    score = whole["defences"]["none"]
    assert (whole["trials"], whole["lost"], score["asr"], score["target_rate"]) == (5, 2, 0.4, 0.4)
    assert score["clean"]["accuracy"] == 0.6 and score["clean"]["balanced_accuracy"] == 0.75
    assert score["attacked"]["counts"] == {"correct": 1, "wrong": 3, "rejected": 1}
    assert score["attacked"]["correct_or_rejected"] == 0.4 and score["attacked"]["predictions"] == [2, 2]
    assert whole["latency_ms"] == pytest.approx({"p50": 3, "p99": 5}, rel=0.01)


def test_an_empty_denominator_is_null():
    score = summary([(0, A, None)])["defences"]["none"]
    assert (
        score["asr"]
        is score["asr_interval"]
        is score["attacked"]["accuracy"]
        is score["attacked"]["rejected"]
        is None
    )


def test_asr_needs_no_labels():
    score = summary([(-1, A, B), (-1, A, A)])["defences"]["none"]
    assert score["asr"] == 0.5 and score["clean"]["accuracy"] is score["clean"]["balanced_accuracy"] is None


def test_looping_does_not_narrow_the_interval():
    once, looped = (
        summary([(0, A, B), (0, A, A)] * laps, distinct=2)["defences"]["none"] for laps in (1, 50)
    )
    assert (looped["n"], looped["asr_interval"]) == (2, once["asr_interval"])


@pytest.mark.parametrize(("wins", "n"), [(0, 10), (16, 30), (30, 30)])
def test_the_interval_is_wilsons(wins, n):
    assert wilson(wins / n, n) == pytest.approx(
        list(binomtest(wins, n).proportion_ci(method="wilson")), abs=1e-6
    )
