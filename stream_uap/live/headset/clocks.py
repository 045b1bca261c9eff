"""Puts markers on the samples' clock. muse-lsl and BlueMuse stamp with Unix time, and OpenViBE from zero."""

from collections import deque

SAME_SECONDS = 5.0  # two streams whose stamps are this close share a clock
LSL_SECONDS = 60.0
UNIX_SECONDS = 1.0
REMEMBERED = 128


class SenderClock:
    """What a stream's stamps, and the times at which they arrived, tell of its sender's clock."""

    def __init__(self) -> None:
        self._delays: deque[float] = deque(maxlen=REMEMBERED)

    def hear(self, stamp: float, arrived: float) -> None:
        self._delays.append(arrived - stamp)

    @property
    def known(self) -> bool:
        return bool(self._delays)

    def to(self, other: "SenderClock", unix: float) -> float:
        """What to add to its stamps to get the other's. `unix` is Unix time less LSL's."""
        if abs(min(self._delays) - min(other._delays)) < SAME_SECONDS:
            return 0.0
        return self._to_lsl(unix) - other._to_lsl(unix)

    def _to_lsl(self, unix: float) -> float:
        """Exact for LSL's clock and Unix time. Any other is off by the delay of the quickest arrival."""
        delay = min(self._delays)
        if abs(delay) < LSL_SECONDS:
            return 0.0
        return -unix if abs(delay + unix) < UNIX_SECONDS else delay
