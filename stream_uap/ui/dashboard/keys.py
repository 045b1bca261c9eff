"""The keys that steer a rig: what they order, how they are shown, and how they are read."""

import os
import re
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.text import Text

from stream_uap.live.transport.messages import Order, SteerClassify, SteerJam, SteerReplay
from stream_uap.ui.dashboard.panels import CLEAN, FAINT
from stream_uap.ui.dashboard.watch import RigState

GAIN_STEP, OFFSET_STEP = 0.25, 0.05
SPEEDS = (0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0)
ARROWS = {"A": "↑", "B": "↓", "C": "→", "D": "←"}
WINDOWS_ARROWS = {"H": "↑", "P": "↓", "M": "→", "K": "←"}
SHORT = {"jammer": "jam", "offset": "lag", "schedule": "sched", "template": "next"}
SYNONYMS = {" ": "p", "=": "+", "_": "-"}


def order_for(key: str, state: RigState) -> Order | None:
    key = SYNONYMS.get(key, key.lower())
    if key in ("r", "q"):
        return SteerClassify(reset=key == "r", quit=key == "q")
    if key in ("p", "+", "-") and (replay := state.knobs(SteerReplay)):
        speed = replay.speed if isinstance(replay.speed, int | float) else float("inf")
        pace = {
            "p": SteerReplay(paused=not replay.paused),
            "+": SteerReplay(speed=next((step for step in SPEEDS if step > speed), None) or "max"),
            "-": SteerReplay(speed=next((step for step in SPEEDS[::-1] if step < speed), speed)),
        }[key]
        state.expect(pace)
        return pace
    if not (jam := state.knobs(SteerJam)):
        return None
    if key == "x":
        return SteerJam(strike=True)
    gain, offset = jam.gain or 0.0, jam.offset or 0.0
    order = {
        "j": SteerJam(on=not jam.on),
        "↑": SteerJam(gain=round(gain + GAIN_STEP, 6)),
        "↓": SteerJam(gain=round(max(gain - GAIN_STEP, min(gain, 0.0)), 6)),
        "→": SteerJam(offset=round(offset + OFFSET_STEP, 6)),
        "←": SteerJam(offset=round(offset - OFFSET_STEP, 6)),
        "s": SteerJam(schedule="next"),
        "t": SteerJam(template=(jam.template or 0) + 1),
    }.get(key)
    if order:
        state.expect(order)
    return order


def legend(state: RigState, width: int) -> Text:
    """Keys whose node is not there are greyed."""
    jam, replay = bool(state.knobs(SteerJam)), state.knobs(SteerReplay)
    keys = [("j", "jammer", jam), ("x", "strike", jam), ("↑↓", "gain", jam), ("←→", "offset", jam)]
    keys += [("s", "schedule", jam), ("t", "template", jam)]
    keys = [] if state.saved else keys
    keys += [
        ("p", "play" if replay and replay.paused else "pause", bool(replay)),
        ("-+", "speed", bool(replay)),
    ]
    keys += [("r", "again" if state.saved else "reset", True), ("q", "quit", True)]
    keys = [(key, SHORT.get(word, word) if width < 96 else word, works) for key, word, works in keys]
    gap = " " * (3 if width >= 114 or state.saved else 1)
    parts = (
        Text.assemble(
            (key, f"bold {CLEAN}" if works else "grey35"), (f" {word}", FAINT if works else "grey35")
        )
        for key, word, works in keys
    )
    return Text(" ") + Text(gap).join(parts)


def keys_in(typed: str) -> list[str]:
    """Escape sequences other than the arrows are dropped whole, so that none is taken for letters."""
    return list(re.sub(r"\x1b(?:[\[O][0-9;]*)?(.?)", lambda match: ARROWS.get(match[1], ""), typed))


def deaf(seconds: float) -> list[str]:
    time.sleep(seconds)
    return []


def _in_foreground() -> bool:
    """A job in the background would be stopped for touching the terminal."""
    try:
        return os.isatty(0) and (sys.platform == "win32" or os.tcgetpgrp(0) == os.getpgrp())
    except OSError:  # a terminal, but not this process's controlling one
        return True


@contextmanager
def keyboard() -> Iterator[Callable[[float], list[str]]]:
    """Yield a function that waits this long at most, and gives the keys pressed."""
    if not _in_foreground():
        yield deaf
    elif sys.platform == "win32":
        import msvcrt

        def poll(seconds: float) -> list[str]:
            keys = deaf(seconds)
            while msvcrt.kbhit():
                key = msvcrt.getwch()
                keys.append(WINDOWS_ARROWS.get(msvcrt.getwch(), "") if key in "\x00\xe0" else key)
            return keys

        yield poll
    else:
        import termios
        import tty

        def read(seconds: float) -> list[str]:
            if not select.select([0], [], [], seconds)[0]:
                return []
            return keys_in(os.read(0, 256).decode(errors="ignore")) or deaf(seconds)

        before = termios.tcgetattr(0)
        try:
            tty.setcbreak(0)
            yield read
        finally:
            with suppress(termios.error):  # the terminal may have been closed
                termios.tcsetattr(0, termios.TCSANOW, before)
