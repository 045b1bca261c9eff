"""Shows a rig until it is over: full screen in a terminal, and as plain lines into a pipe."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from rich.console import Console
from rich.control import Control
from rich.text import Text

from stream_uap.live.transport.messages import Score, SteerClassify
from stream_uap.ui.dashboard.frame import frame, troubles
from stream_uap.ui.dashboard.keys import deaf, keyboard, order_for
from stream_uap.ui.dashboard.playback import LogPlayback
from stream_uap.ui.dashboard.summary import segment_title
from stream_uap.ui.dashboard.watch import RigState, RigWatcher
from stream_uap.ui.text import interval, percent, plain

FRAME_SECONDS = 0.15
LINE_SECONDS = 1.0
NICENESS = 5
QUIT_SECONDS = 5.0  # for the final score to come

Draw = Callable[[RigState], None]


def is_interactive() -> bool:
    console = Console()
    return console.is_terminal and not console.is_dumb_terminal


def show(watch: RigWatcher | LogPlayback, is_over: Callable[[], bool], *, quiet: bool = False) -> None:
    """Also ends, without an error, on the key q and when nobody can read the output any more."""
    if hasattr(os, "nice"):
        os.nice(NICENESS)  # drawing must not delay a decision
    steered, deadline = not quiet and is_interactive(), math.inf
    display = _screen() if steered else nullcontext((lambda state: None) if quiet else _lines())
    with suppress(OSError), display as draw, keyboard() if steered else nullcontext(deaf) as keys:
        while not is_over() and time.monotonic() < deadline:
            watch.tend()
            draw(state := watch.state)
            for order in filter(None, (order_for(key, state) for key in keys(FRAME_SECONDS))):
                watch.steer(order)
                if isinstance(order, SteerClassify) and order.quit:
                    deadline = min(deadline, time.monotonic() + QUIT_SECONDS)
            if deadline < math.inf and state.health("classify") not in ("running", "waiting"):
                return


@contextmanager
def _screen() -> Iterator[Draw]:
    console = Console(highlight=False)
    shown: list[Text] = []

    def draw(state: RigState) -> None:
        nonlocal shown
        lines = frame(state, *console.size)
        # Only the lines that changed: that halves the work, and nothing flickers over a slow connection.
        with console:
            for row, line in enumerate(lines):
                if len(shown) != len(lines) or line != shown[row]:
                    console.control(Control.move_to(0, row))
                    console.print(line, end="", soft_wrap=True)
        shown = lines

    with console.screen():
        yield draw


def _lines() -> Draw:
    said: dict[str, object] = {}
    due = 0.0

    def draw(state: RigState) -> None:
        nonlocal due
        news = {node: f"{node}: {status.text}" for node, (status, _) in state.statuses.items()}
        if found := troubles(state):
            news["trouble"] = f"trouble: {'; '.join(found)}"
        elif "trouble" in said:
            news["trouble"] = "no trouble any more"
        if state.score and state.score.summary["trials"] and time.monotonic() >= due:
            news["score"], due = score_line(state.score), time.monotonic() + LINE_SECONDS
        for key, line in news.items():
            if said.get(key) != line:
                said[key] = line
                print(plain(line), flush=True)

    return draw


def score_line(score: Score) -> str:
    summary = score.summary
    kind = "SIMULATED trials" if summary["simulated"] else "trials"
    parts = [f"{summary['trials']} {kind}, {summary['lost']} lost"]
    if segments := summary.get("segments"):
        parts.append(f"{segment_title(segments[-1])}: {summary['threat'] or 'no jammer'}")
    for name, row in summary["defences"].items():
        streams = [row["clean"], row["attacked"]] if score.attacked else [row["clean"]]
        balanced = " -> ".join(percent(stream["balanced_accuracy"]) for stream in streams)
        rejected = " -> ".join(percent(stream["rejected"]) for stream in streams)
        asr = f"ASR {percent(row['asr'])} ({interval(row['asr_interval'])}, n={row['n']}), "
        parts.append(
            f"{name}: {asr if score.attacked else ''}balanced accuracy {balanced}, rejected {rejected}"
        )
    if score.alarm:
        parts.append("ALARM")
    return " | ".join(parts)
