"""What travels over MQTT. Each message is a whole state, so a late or deaf listener needs only the latest."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from stream_uap.core.outcome import Lost, Outcome
from stream_uap.core.schedule import MAX_SECONDS
from stream_uap.core.score import DefenceScore, Summary
from stream_uap.core.speller.grid import Grid
from stream_uap.core.speller.score import Typed
from stream_uap.live.node import MAX_SPEED, MIN_SPEED, Phase

NodeName = Literal["replay", "jam", "classify", "dashboard"]
Line = Annotated[str, Meta(max_length=2000)]
Speed = Annotated[float, Meta(ge=MIN_SPEED, le=MAX_SPEED)]
Share = Annotated[float, Meta(ge=0, le=1)]
LARGEST = 1e15
Value = Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
Size = Annotated[float, Meta(ge=0, le=LARGEST)]
MAX_BYTES = 2**20


class _Steer(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An order to a node. What it leaves out stays as it is, and nothing in it can name a file."""


class SteerReplay(_Steer, frozen=True, tag="steer/replay"):
    paused: bool | None = None
    speed: Speed | Literal["max"] | None = None


class SteerJam(_Steer, frozen=True, tag="steer/jam"):
    """`template` counts round among those that the jammer was started with; `schedule` may be "next"."""

    on: bool | None = None
    gain: Annotated[float, Meta(ge=-1e6, le=1e6)] | None = None
    offset: Annotated[float, Meta(ge=-MAX_SECONDS, le=MAX_SECONDS)] | None = None
    schedule: Annotated[str, Meta(pattern="^[a-z-]{1,16}$")] | None = None
    template: Annotated[int, Meta(ge=0, le=1000)] | None = None
    strike: bool | None = None  # the next trial; it is no knob, and sets the schedule to strike


class SteerClassify(_Steer, frozen=True, tag="steer/classify"):
    reset: bool = False
    quit: bool = False


Order = SteerReplay | SteerJam | SteerClassify
Knobs = TypeVar("Knobs", SteerReplay, SteerJam)


def merged(knobs: Knobs, order: Knobs) -> Knobs:
    given = {name: value for name, value in msgspec.structs.asdict(order).items() if value is not None}
    return msgspec.structs.replace(knobs, **given)


class Status(msgspec.Struct, frozen=True, tag="status"):
    """A node's heartbeat: the last thing it said, and how it is set. `ended` and `trouble` follow from `phase`."""

    node: NodeName
    text: Line
    phase: Phase = "running"
    ended: bool = False
    trouble: bool = False
    knobs: SteerReplay | SteerJam | None = None


class Score(msgspec.Struct, frozen=True, kw_only=True, tag="score"):
    """The classifier's totals.

    stream: what is playing, in a line.
    planned: how many trials one pass of the run has.
    history: for each defence, its ASR so far at evenly spaced trials.
    alarm: whether a stream defence believes that it is under attack; None if there is none.
    trouble: what goes wrong at present, such as a full disk.
    behind: whether a recent decision took over a second.
    typed, spelling: a speller's latest characters, and the user's and the attacker's letter for the next.
    """

    summary: Summary
    stream: Line
    speed: Speed | None
    planned: int | None
    recent: list[Outcome | Lost]
    history: dict[str, list[Share]]
    alarm: bool | None = None
    finished: bool = False
    trouble: Line | None = None
    behind: bool = False
    typed: list[Typed] = []
    spelling: tuple[str | None, str | None] = (None, None)

    @property
    def attacked(self) -> bool:
        """Whether a jammer has had a part in the run."""
        return self.summary["threat"] is not None

    def __post_init__(self) -> None:
        if speller := self.summary.get("speller"):
            Grid(tuple(speller["grid"]))
        defences, n_classes = self.summary["defences"], len(self.summary["classes"])
        segments = [segment["defences"] for segment in self.summary.get("segments", ())]
        rows = [row for scores in (defences, *segments) for row in scores.values()]
        streams = [stream for row in rows for stream in (row["clean"], row["attacked"])]
        trials = [event for event in self.recent if isinstance(event, Outcome)]
        decided = [trial.clean for trial in trials] + [trial.attacked for trial in trials if trial.attacked]
        if {len(stream["predictions"]) for stream in streams} != {n_classes}:
            raise ValueError("expected each defence to count every class")
        if not (defences and n_classes) or any(own.keys() != defences.keys() for own in decided + segments):
            raise ValueError("expected each trial to be decided by every defence")
        if not all(0 <= score <= 1 for own in decided for made in own.values() for score in made.scores):
            raise ValueError("expected class scores from 0 to 1")
        latencies = self.summary["latency_ms"]
        if not all(map(_is_sound, rows)) or (latencies and latencies.keys() != {"p50", "p99"}):
            raise ValueError("expected rates from 0 to 1, counts of at least 0, and a latency's p50 and p99")


def _is_sound(row: DefenceScore) -> bool:
    interval, streams = row["asr_interval"], (row["clean"], row["attacked"])
    rates = [row["asr"], row["target_rate"], *(interval or ())]
    for stream in streams:
        rates += [stream["accuracy"], stream["balanced_accuracy"], stream["rejected"], stream.get("alarm")]
    counts = [row["n"], *(count for stream in streams for count in stream["predictions"])]
    return (
        (interval is None or len(interval) == 2)
        and all(0 <= rate <= 1 for rate in rates if rate is not None)
        and all(0 <= count < LARGEST for count in counts)
    )


class Quality(msgspec.Struct, frozen=True):
    """Each channel's recent RMS in the model's band (None if samples are missing), and the training data's."""

    rms: dict[str, Size | None]
    trained: Size | None
    unit: Line


class View(msgspec.Struct, frozen=True, kw_only=True, tag="view"):
    """What the victim sees, a list per channel: the latest image, or the latest seconds of a few channels."""

    image: bool
    ch_names: list[str]
    seconds: Value
    clean: list[list[Value]]
    jammed: list[list[Value]] | None
    quality: Quality | None = None

    def __post_init__(self) -> None:
        rows = self.clean + (self.jammed or [])
        counts = {len(own) for own in (self.ch_names, self.clean, self.jammed) if own is not None}
        if len(counts) != 1 or len(set(map(len, rows))) != 1 or not rows[0]:
            raise ValueError("expected a row of the same length for each channel")


Message = Status | Score | View | Order


def topic(rig: str, message: Message | None = None) -> str:
    """Where a message goes, or the filter for all of a rig's."""
    if message is None:
        return f"stream-uap/{rig}/#"
    leaf = f"status/{message.node}" if isinstance(message, Status) else message.__struct_config__.tag
    return f"stream-uap/{rig}/{leaf}"


def read(rig: str, name: str, payload: bytes) -> Message | None:
    """The message that came on the topic `name`, if it is well formed and belongs there."""
    try:
        message = msgspec.json.decode(payload, type=Message) if len(payload) <= MAX_BYTES else None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return message if message and name == topic(rig, message) else None
