"""What became of each trial: the lines of a log, and the messages of a rig."""

from collections.abc import Sequence

import msgspec
from msgspec import UNSET, UnsetType

from stream_uap.core.chunk import Flash
from stream_uap.core.speller.evidence import Testimony
from stream_uap.core.speller.grid import SpellerSetting


class Decision(msgspec.Struct, frozen=True):
    """The class that a defence gave a trial, and whether it let the trial through.

    scores: the probability of each class; empty in a log of format version 1.
    alarm: whether the defence believed, at the trial's last sample, that it was under attack; None if it has no alarm.
    witness: if the defence has one, what it says of a speller's flash.
    """

    predicted: int
    accepted: bool = True
    scores: tuple[float, ...] = ()
    alarm: bool | None = None
    witness: Testimony | UnsetType = UNSET


class Setting(msgspec.Struct, frozen=True, kw_only=True, tag="setting"):
    """What is being scored.

    distinct: how many different trials the stream holds before it repeats, if that is known.
    threat: the threat model in a line; None without a jammer.
    network, version: the victim's architecture, and the release of stream-uap that scored it.
    false_rejects: for each defence that was calibrated for one, the share of clean trials that it may reject.
    segment, start: steering a live rig begins a new segment, which is scored by itself from this sample on.
    """

    classes: tuple[str, ...]
    defences: tuple[str, ...]
    simulated: bool = False
    distinct: int | None = None
    threat: str | None = None
    target: str | None = None
    seed: int = 0
    segment: int = 0
    start: int = 0
    speller: SpellerSetting | UnsetType = UNSET
    network: str | None = None
    version: str | None = None
    false_rejects: dict[str, float] = {}


class Outcome(msgspec.Struct, frozen=True, kw_only=True, tag="trial"):
    """One trial under each defence. `attacked` is None without a jammer, and `label` is -1 if unknown."""

    trial: int
    onset: int
    label: int
    clean: dict[str, Decision]
    attacked: dict[str, Decision] | None = None
    latency_ms: float | None = None
    flash: Flash | UnsetType = UNSET


class Lost(msgspec.Struct, frozen=True, tag="lost"):
    """`count` trials, from number `trial` on, that could not be scored."""

    trial: int
    count: int = 1


Event = Setting | Outcome | Lost


def leading_defence(names: Sequence[str]) -> str:
    """The defence to act on, where nobody has chosen one."""
    return "guard" if "guard" in names else next((name for name in reversed(names) if name != "none"), "none")
