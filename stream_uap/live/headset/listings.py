"""Which of the LSL streams in sight a name means."""

from stream_uap.core.errors import InputError
from stream_uap.data.markers import is_marker_type
from stream_uap.live.transport.lsl import StreamListing


def named(streams: list[StreamListing], name: str) -> list[StreamListing]:
    return (
        [stream for stream in streams if stream.name == name]
        or [stream for stream in streams if stream.source_id == name]
        or [stream for stream in streams if stream.name.casefold() == name.casefold()]
    )


def signals_named(streams: list[StreamListing], name: str) -> list[StreamListing]:
    """A program's EEG, its other sensors and its markers often share a name and an id."""
    namesakes = named(streams, name)
    signals = [stream for stream in namesakes if not _is_markers(stream)]
    return [stream for stream in signals if stream.type.casefold() == "eeg"] or signals or namesakes


def likely_markers(streams: list[StreamListing]) -> list[StreamListing]:
    """Neither another player's annotations nor a rig's decisions are a source's markers."""
    return [
        stream
        for stream in streams
        if _is_markers(stream) and stream.type != "annotations" and not stream.name.endswith("-decisions")
    ]


def only(found: list[StreamListing], what: str) -> StreamListing | None:
    """The one stream for the option --`what`."""
    if len(found) > 1:
        listed = ", ".join(f"{s.name!r} ({s.type}, id {s.source_id!r}, on {s.host})" for s in found[:12])
        raise InputError(
            f"{len(found)} streams could be the {what}: {listed}; give --{what} a name or id of just one"
        )
    return found[0] if found else None


def _is_markers(stream: StreamListing) -> bool:
    return is_marker_type(stream.type) or not (stream.numeric or stream.type.casefold() == "control")
