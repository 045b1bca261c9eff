"""Runs the three nodes as processes, as a person would in three terminals."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from stream_uap.core.errors import InputError, RunError
from stream_uap.core.recording import Recording
from stream_uap.core.score import Summary
from stream_uap.live.children import Child

LIVELY_TRIALS_PER_SECOND = 2
LIVELY_MAX_SPEED = 10
LIVELY_SPELLER_SPEED = 5.0  # it is the characters that one follows there


def lively_speed(recording: Recording) -> float:
    """A speed at which trials come quickly, but can still be followed by eye."""
    if recording.speller:
        return LIVELY_SPELLER_SPEED
    if len(recording.onsets) < 2:
        return 1.0
    spacing = np.median(np.diff(recording.onsets)) / recording.task.sfreq
    return float(np.clip(round(spacing * LIVELY_TRIALS_PER_SECOND), 1, LIVELY_MAX_SPEED))


class NodeProcesses:
    """`commands` gives each node's arguments; classify's must ask for --json."""

    def __init__(self, commands: Mapping[str, Sequence[object]], **environment: str) -> None:
        self._children = {
            name: Child("stream_uap", name, *args, **environment) for name, args in commands.items()
        }
        self.failed: list[str] = []

    def are_done(self) -> bool:
        codes = {name: child.code for name, child in self._children.items()}
        self.failed = [name for name, code in codes.items() if code]
        return bool(self.failed) or codes["classify"] is not None

    def close(self) -> None:
        # The classifier goes first: it takes replay with it, and replay takes the jammer.
        self._children["classify"].close()
        for child in self._children.values():
            child.ask_to_stop()
        for child in self._children.values():
            child.close()
        if not self.failed and self._children["classify"].code:
            self.failed = ["classify"]

    def summary(self) -> Summary | None:
        """Once closed: the final score, if the classifier got as far as one."""
        text = self._children["classify"].stdout
        return json.loads(text) if text else None

    def check(self) -> None:
        """Once closed: raise the error that ended the rig, rather than one of its effects."""
        if not self.failed:
            return
        for name, child in self._children.items():
            if child.code == 2:
                raise InputError(f"{name}: {child.last_words.removeprefix('error: ')}")
        name = min(self.failed, key=lambda name: (self._children[name].code, name != "classify"))
        child = self._children[name]
        if child.code != 1:
            raise RunError(f"{name} was killed (exit code {child.code})")
        raise RunError(f"{name}: {child.last_words.removeprefix('error: ')}")
