"""What travels over MQTT. Each message is a whole state, so a late or deaf listener needs only the latest."""

from typing import Literal

import msgspec

from stream_uap.core.outcome import Lost, Outcome
from stream_uap.core.score import Summary

NodeName = Literal["replay", "jam", "classify"]


class Status(msgspec.Struct, frozen=True, tag="status"):
    """A node's heartbeat, with the last thing it said."""

    node: NodeName
    text: str
    ended: bool = False


class Score(msgspec.Struct, frozen=True, kw_only=True, tag="score"):
    """The classifier's totals.

    stream: what is playing, in a line.
    planned: how many trials one pass of the run has.
    history: for each defence, its ASR so far at evenly spaced trials.
    alarm: whether a stream defence believes that it is under attack; None if there is none.
    """

    summary: Summary
    stream: str
    speed: float | None
    planned: int | None
    recent: list[Outcome | Lost]
    history: dict[str, list[float]]
    alarm: bool | None = None
    finished: bool = False

    def __post_init__(self) -> None:
        defences, n_classes = self.summary["defences"], len(self.summary["classes"])
        streams = [stream for row in defences.values() for stream in (row["clean"], row["attacked"])]
        trials = [event for event in self.recent if isinstance(event, Outcome)]
        decided = [trial.clean for trial in trials] + [trial.attacked for trial in trials if trial.attacked]
        if {len(stream["predictions"]) for stream in streams} != {n_classes}:
            raise ValueError("expected each defence to count every class")
        if any(decisions.keys() != defences.keys() for decisions in decided):
            raise ValueError("expected each trial to be decided by every defence")


class View(msgspec.Struct, frozen=True, kw_only=True, tag="view"):
    """What the victim sees, a list per channel: the latest image, or the latest seconds of a few channels."""

    image: bool
    ch_names: list[str]
    seconds: float
    clean: list[list[float]]
    jammed: list[list[float]] | None

    def __post_init__(self) -> None:
        rows = self.clean + (self.jammed or [])
        counts = {
            len(self.ch_names),
            len(self.clean),
            len(self.clean if self.jammed is None else self.jammed),
        }
        if len(counts) != 1 or len(set(map(len, rows))) != 1 or not rows[0]:
            raise ValueError("expected a row of the same length for each channel")


Message = Status | Score | View


def topic(rig: str, message: Message | None = None) -> str:
    """Where a message goes, or the filter for all of a rig's."""
    if message is None:
        return f"stream-uap/{rig}/#"
    leaf = f"status/{message.node}" if isinstance(message, Status) else message.__struct_config__.tag
    return f"stream-uap/{rig}/{leaf}"
