"""Options for `import`, guessed from what a file holds. Where a guess could be nonsense, a placeholder."""

import re
from collections.abc import Collection, Sequence
from itertools import permutations

import numpy as np

from stream_uap.core.paradigms import PARADIGMS, Paradigm
from stream_uap.data.channels import is_electrode, named_kind, words_in
from stream_uap.data.importing.trials import codes_in
from stream_uap.data.markers import is_blank, is_break
from stream_uap.data.readers.clocks import EEG_RATES
from stream_uap.data.readers.source import Source

MOST_CLASSES = 4
_HOUSEKEEPING = re.compile(r"(start|begin|stop|end|finish|complete)(s|ed|d)?")


def likely_paradigm(sources: Sequence[Source], codes: Collection[str]) -> Paradigm | None:
    """The one that the codes name, or else the one whose pace the trials have."""
    text = " ".join([*codes, *(source.name for source in sources)]).casefold()
    for kind in PARADIGMS.values():
        if kind.named_by and re.search(kind.named_by, text):
            return kind
    waits = [
        np.diff(events.among(codes).onsets) / source.sfreq
        for source in sources
        for events in source.tracks.values()
        if source.sfreq
    ]
    pace = np.median(seconds) if len(seconds := np.concatenate([[], *waits])) else np.inf
    return next(kind for kind in PARADIGMS.values() if kind.pace and kind.pace[0] <= pace <= kind.pace[1])


def suggested(sources: Sequence[Source]) -> dict[str, str]:
    first, every = sources[0], codes_in(sources)
    options = {"signal": first.rivals[0]} if first.rivals else {}
    options |= {} if first.sfreq else {"sfreq": "HZ"}
    if first.sfreq and first.sfreq < EEG_RATES[0]:  # such as a table of events
        return options
    if not every or list(every) == ["epoch"]:
        return options | {"labels" if first.cut else "triggers": "FILE"}
    if speller := _speller(first):
        return options | speller
    tracks = {name: _classes(codes_in(sources, name)) for source in sources for name in source.tracks}
    # Among several tracks, only a name tells events from the states of a program.
    likely = [name for name, own in tracks.items() if own and (len(tracks) < 3 or named_kind(name) == "stim")]
    likely = [name for name in likely if "mark" in name.casefold()] or likely
    counts = tracks[likely[0]] if len(likely) == 1 else {}
    options |= {"triggers": likely[0] if counts else "NAME"} if len(tracks) > 1 else {}
    kind = likely_paradigm(sources, counts) if counts and first.sfreq else None
    sites = [name.casefold() for name in first.ch_names if is_electrode(name)]
    if kind and kind.pace and not kind.evoked and sites and all(re.match("p?o|i", name) for name in sites):
        kind = None  # slow trials, but all electrodes lie over the visual cortex
    names = ["".join(code.rpartition("/")[2].replace(",", "-").split()) or "class" for code in counts]
    if kind and kind.evoked and len(counts) == 2 and max(counts.values()) > 2 * min(counts.values()):
        names = ["target" if count == min(counts.values()) else "other" for count in counts.values()]
    events = ",".join(map("{}={}".format, counts, names))
    return options | {
        "paradigm": kind.name if kind else "NAME",
        "events": events or "CODE=CLASS",
        **first.advice,
    }


def _speller(source: Source) -> dict[str, str]:
    """BCI2000's layout: one track with the code of each flash, and one that marks two flashes in each round."""
    for (name, flashes), (other, targets) in permutations(
        sorted(source.tracks.items(), key=lambda track: -len(track[1])), 2
    ):
        side = len(set(flashes.codes)) // 2
        if (
            side >= 2
            and set(flashes.codes) == {str(code + 1) for code in range(2 * side)}
            and set(targets.codes) == {"1"}
            and len(targets) * side == len(flashes)
            and np.isin(targets.onsets, flashes.onsets).all()
        ):
            events = {"paradigm": "p300", "triggers": name, "labels": other, "events": "1=target,0=other"}
            return events | {"grid": f"{side}x{side}", "codes": name}
    return {}


def _classes(counts: dict[str, int]) -> dict[str, int]:
    """The codes of a track that may be classes: two to four that are common."""
    counts = {
        code: count
        for code, count in counts.items()
        if code
        and not (is_break(code) or is_blank(code) or {"=", "\n"} & set(code))
        and not any(map(_HOUSEKEEPING.fullmatch, words_in(code)))
    }
    most = max(counts.values(), default=0)
    common = {code: count for code, count in counts.items() if count > 1 and 20 * count >= most}
    return common if 2 <= len(common) <= MOST_CLASSES else {}
