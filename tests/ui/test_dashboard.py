import json
from functools import reduce
from operator import getitem

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_uap.core.outcome import Decision, Lost, Outcome, Setting
from stream_uap.core.score import Scoreboard
from stream_uap.live.nodes.recent import AsrHistory
from stream_uap.live.transport.messages import (
    Message,
    Quality,
    Score,
    Status,
    SteerClassify,
    SteerJam,
    SteerReplay,
    View,
    read,
    topic,
)
from stream_uap.ui.dashboard import glyphs
from stream_uap.ui.dashboard.display import score_line
from stream_uap.ui.dashboard.frame import frame
from stream_uap.ui.dashboard.keys import keys_in, order_for
from stream_uap.ui.dashboard.watch import RigState
from stream_uap.ui.text import plain

DEFENCES = ("none", "nullify", "reconstruct", "admit", "admit-random", "adv-train", "subtract", "project")
CLASSES = ("left", "right", "feet", "tongue")


def state_of(
    *,
    defences=DEFENCES,
    classes=CLASSES,
    image=False,
    jammed=True,
    trials=40,
    target=None,
    steered=False,
    **own,
):
    """The first defence is fooled in every other trial, and the last rejects all that is jammed."""
    threat = "TLM, untargeted, blind loop" if jammed else None
    board = Scoreboard(
        Setting(classes=classes, defences=defences, simulated=True, threat=threat, target=target)
    )
    history, events = AsrHistory(), [Lost(0, 3)]
    board.add(events[0])
    for trial in range(3, 3 + trials):
        clean = dict.fromkeys(defences, Decision(label := trial % len(classes), True, (0.75,), False))
        changed = {
            defences[-1]: Decision(0, False),
            defences[0]: Decision((label + trial % 2) % len(classes)),
        }
        attacked = clean | changed if jammed else None
        events.append(
            Outcome(trial=trial, onset=0, label=label, clean=clean, attacked=attacked, latency_ms=1.0)
        )
        board.add(events[-1])
        history.add(events[-1])
    if steered:
        board.add(msgspec.structs.replace(board.setting, segment=1, threat="TLM x2 OVER BUDGET"))
        board.add(events[-1])
    values = np.random.default_rng(0).random((28, 28) if image else (6, 250))
    view = View(
        image=image,
        ch_names=[f"C{row}" for row in range(len(values))],
        seconds=2.0,
        clean=values.tolist(),
        jammed=(values + 0.2).tolist() if jammed else None,
        quality=Quality({"C3": 9.0, "Cz": 0.0, "C4": None, "Pz": 300.0}, 10.0, "µV"),
    )
    totals = {"summary": board.summary(), "recent": events, "history": history.curves}
    state = RigState("lab")
    for message in (
        Score(stream="mi", speed=10.0, planned=200, **totals, **own),
        view,
        Status("jam", "jamming"),
    ):
        state.receive(msgspec.json.decode(msgspec.json.encode(message), type=Message))
    return state


def text_of(state, width=80, height=24):
    return "\n".join(line.plain for line in frame(state, width, height))


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
@pytest.mark.parametrize("image", [False, True])
@pytest.mark.parametrize("target", [None, "feet"])
def test_everything_is_on_screen_with_eight_defences(size, image, target):
    text = text_of(state_of(image=image, target=target), *size)
    rows = {line.split()[0]: line.split()[1:] for line in text.splitlines()[:13] if line.strip()}
    assert set(DEFENCES) <= set(rows)
    assert "50.0% 35-65% 40" in " ".join(rows["none"]) and rows["project"][-1] == "100.0%"
    for word in (
        "SIMULATED",
        "10x",
        "blind loop",
        "ASR so far",
        "predictions",
        "3 lost",
        "p99",
        "43 ",
    ):
        assert word in text
    assert ("▀" if image else "added") in text and ("target" in rows["defence"]) == bool(target)


def test_the_ceiling_is_on_screen_only_where_it_explains_the_asr():
    state = state_of()
    assert "tops out" not in text_of(state)
    score = state.score.summary["defences"]["none"]
    score["asr"], score["attacked"]["predictions"] = 0.75, [40, 0, 0, 0]
    assert "tops out near 75%" in text_of(state)


def test_a_small_table_leads_with_balanced_accuracy():
    state = state_of(defences=("none",))
    state.score.summary["defences"]["none"]["clean"] |= {"accuracy": 0.833, "balanced_accuracy": 0.512}
    assert "51.2%" in text_of(state) and "83.3%" not in text_of(state) + score_line(state.score)


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
def test_without_a_jammer_it_shows_decisions_quality_and_the_alarm_and_no_attack(size):
    state = state_of(jammed=False, defences=("none", "guard"), alarm=False)
    text = " ".join(text_of(state, *size).split())
    for words in (
        "decisions of guard no alarm",
        "feet feet 75%",
        "1/4 ok",
        "Cz 0 µV flat",
        "Pz 300 µV noisy",
        "rejected",
    ):
        assert words in text
    assert not {"ASR", "jammed", "fooled"} & {*text.split(), *score_line(state.score).split()}


STATES = [
    RigState("lab"),
    state_of(),
    state_of(trials=0),
    state_of(jammed=False, defences=("none",)),
    state_of(image=True, classes=tuple("0123456789"), defences=DEFENCES[:3]),
    state_of(classes=tuple(f"とても長いクラス {k}" for k in range(40))),
]


@given(st.integers(1, 200), st.integers(1, 60))
def test_a_frame_fills_any_terminal_exactly(width, height):
    for state in STATES:
        assert [line.cell_len for line in frame(state, width, height)] == [width] * height


def test_names_stay_text():
    state = state_of(classes=("\x1b[2J", "[red]x"), defences=("\x1b]0;hi\x07", "b"))
    state.receive(Status("replay", "a\nb\x1b"))
    text = text_of(state, 160, 50)
    state.score = None
    assert "[red]x" in text and not {"\x1b", "\x07"} & set(text + text_of(state))


def test_the_title_names_an_alarm_a_silent_node_and_the_end():
    assert "ALARM" not in text_of(state_of(alarm=False))
    state = state_of(alarm=True)
    assert "ALARM" in text_of(state) and "ALARM" in score_line(state.score)
    status, heard = state.statuses["jam"]
    state.statuses["jam"] = (status, heard - 3)
    assert "jam silent" in text_of(state)
    assert "FINISHED" in text_of(state_of(finished=True))


def test_a_message_that_contradicts_itself_is_refused():
    state = state_of()
    for message, change in (
        (state.view, {"jammed": [[0.0]]}),
        (state.score, {"recent": [{"type": "trial", "trial": 0, "onset": 0, "label": 0, "clean": {}}]}),
        (state.score, {"summary": state.score.summary | {"defences": {}}}),
    ):
        with pytest.raises(msgspec.ValidationError, match="expected"):
            msgspec.convert(msgspec.to_builtins(message) | change, Message)


def test_a_curve_and_a_picture_are_the_right_way_up():
    assert [line.plain for line in glyphs.curves([([1, 1, 0, 0], "red")], 0, 1, 2, 2)] == ["⠉⡆", " ⣇"]
    (line,) = glyphs.picture(np.array([[1.0], [0.0]]), 1, 1)
    assert (line.spans[0].style.color.number, line.spans[0].style.bgcolor.number) == (255, 232)


def steerable(**own):
    state = state_of(**own)
    state.receive(Status("jam", "jamming", knobs=SteerJam(True, 1.0, 0.0, "loop", 0)))
    state.receive(Status("replay", "playing", knobs=SteerReplay(False, 8.0)))
    return state


def test_every_key_is_on_screen_and_quick_presses_add_up():
    state = steerable()
    assert text_of(state).splitlines()[-1].split() == (
        "j jam x strike ↑↓ gain ←→ lag s sched t next p pause -+ speed r reset q quit".split()  # noqa: SIM905
    )
    orders = [order_for(key, state) for key in keys_in("\x1b[A\x1bOA\x1b[B\x1b[D\x1b[1;5Pjjst++- rqz")]
    assert orders == [
        *(SteerJam(gain=gain) for gain in (1.25, 1.5, 1.25)),
        SteerJam(offset=-0.05),
        *(SteerJam(on=False), SteerJam(on=True), SteerJam(schedule="next"), SteerJam(template=1)),
        *(SteerReplay(speed=speed) for speed in (10, 20, 10)),
        *(SteerReplay(paused=True), SteerClassify(reset=True), SteerClassify(quit=True), None),
    ]
    assert "PAUSED" in text_of(state) and order_for("j", RigState("lab")) is None


def test_a_segment_over_budget_is_shown_with_the_one_before_it():
    text = text_of(steerable(steered=True, defences=DEFENCES[:3]), 160, 50)
    assert "segment 2: TLM x2 OVER BUDGET" in text and "segment 1, none: ASR  50.0% (35-65%, n=40)" in text


def leaves(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from leaves(value[key], (*path, key))


@pytest.mark.parametrize("jammed", [True, False])
def test_no_message_that_is_admitted_breaks_the_dashboard(jammed):
    state = steerable(steered=jammed, jammed=jammed, defences=("none",), trials=2)
    odd = [None, -1, 10**400, 1e300, "\x1b[2J[/x]", [], {}]
    for message in (state.score, state.view, state.statuses["jam"][0], state.statuses["replay"][0]):
        sound = msgspec.json.encode(message)
        for *path, last in list(leaves(json.loads(sound)))[1:]:
            for value in odd:
                reduce(getitem, path, changed := json.loads(sound))[last] = value
                if admitted := read("lab", topic("lab", message), json.dumps(changed).encode()):
                    state.receive(admitted)
                    assert "\x1b" not in text_of(state, 70, 32) + plain(score_line(state.score))
                    for key in "j↑→t+-":
                        order_for(key, state)
        state.receive(message)
