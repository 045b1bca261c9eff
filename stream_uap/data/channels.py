"""Which channels are EEG, for files and live streams alike.

A live stream calls `kinds_of(labels, types)` with what its description says. A file adds its values.
"""

import re
from collections.abc import Sequence

import numpy as np

IV_2A_CHANNELS = "Fz,FC3,FC1,FCz,FC2,FC4,C5,C3,C1,Cz,C2,C4,C6,CP3,CP1,CPz,CP2,CP4,P1,Pz,P2,POz"
FEW_VALUES = 8
LEAST_JUDGED = 100  # samples; fewer say nothing about a channel

_ELECTRODE = re.compile(
    r"(fp|af[fp]?|ff?[ct]|f[ct]{0,2}|cb|[ct]{1,2}p{0,2}|pp?o{0,2}|oi?|[imn])(z|\d{1,2}h?)"  # the 10-5 system
    r"|[a-h]\d{1,3}|eeg\d+"  # BioSemi's and EGI's numbering
)
_BESIDE_AN_ELECTRODE = re.compile(r"eeg|raw|ref|le|avg?|car|ch(an(nel)?)?\d*|\d+")
_NUMBERED = re.compile(r"(ch(an(nel)?)?|electrode)?[ _-]?\d+", re.IGNORECASE)
_VAGUE = re.compile(r"unknown|signal|data|exg|voltage|none|n/a", re.IGNORECASE)  # as a stated type
# In order: "Event Date" keeps time, and "Marker" does not.
_NAMED = {
    "eog": r".*eog.*",
    "ecg": r".*e[ck]g.*",
    "emg": r".*emg.*",
    "misc": r"time.*|t|secs?|seconds|ms|date|duration|elapsed|frames?|samples?|index|count(er)?|packet|epoch"
    r"|unnamed|aux.*|acc(el.*|[xyz])?|gyro.*|digital|analog|used|other|batt.*|valid.*|quality|ppg|gsr|resp.*"
    r"|heart|hr|pulse|s[ap]o|eda|photo.*|mag[xyz]?|imp(edance)?|rssi|temp.*|delta|theta|alpha|beta|gamma",
    "stim": r"(mark(er)?|trig(ger)?|trg|sti(m|mulus|mulation)?|(feedback)?event|label|class|annotation|element"
    r"|status|target|condition)s?",
}


def numbered(count: int) -> list[str]:
    return [f"ch{number}" for number in range(1, count + 1)]


def words_in(name: str) -> list[str]:
    """ "EEG.MarkerValueInt2" is eeg, marker, value, int. The electrode T7 keeps its number, since t is time."""
    return re.findall(r"t\d+|[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())


def is_electrode(name: str) -> bool:
    """Such as "Fc5.", "EEG C3-Ref", "RAW_TP9" or "EEG 7", but not "CQ_AF3" or "EEG.Battery"."""
    parts = re.findall(r"[^\W_]+", name.casefold())
    sites = [part for part in parts if _ELECTRODE.fullmatch(part)]
    fitting = all(part in sites or _BESIDE_AN_ELECTRODE.fullmatch(part) for part in parts)
    return fitting and bool(sites or ("eeg" in parts and re.search(r"\d", name)))


def is_trial(title: str) -> bool:
    """Whether a column numbers the trials."""
    return bool(re.fullmatch(r"trials?[\W_]*(n[or]?|num(ber)?|id|idx|index)?\W*", title, re.IGNORECASE))


def named_kind(name: str) -> str | None:
    """eeg, eog, ecg, emg, stim or misc, if the name or the type that is given says so."""
    if is_electrode(name):
        return "eeg"
    words = words_in(name)
    typed = "eeg" if name.casefold().startswith("eeg ") else None  # as EDF+ begins its labels
    return next((kind for kind, form in _NAMED.items() if any(re.fullmatch(form, w) for w in words)), typed)


def behaviour(values: np.ndarray) -> str | None:
    """ "flat", "counts" (or keeps time) or "steps" (among a few values); None for what EEG might do."""
    values = values[np.isfinite(values)]
    if len(values) < LEAST_JUDGED:
        return None
    changes = np.diff(values.astype(float))
    changes = changes[changes != 0]
    if not len(changes):
        return "flat"
    if len(changes) > FEW_VALUES and (
        abs(np.sign(changes).mean()) > 0.8 or np.ptp(values) < 1e-4 * values.min() > 1e5
    ):
        return "counts"
    return "steps" if len(changes) < len(values) / 20 or len(np.unique(values)) <= FEW_VALUES else None


def kinds_of(
    names: Sequence[str], stated: Sequence[str] = (), behaviours: Sequence[str | None] = ()
) -> list[str]:
    """Each channel's type. `stated` holds the source's own, with "" where it gives none.

    EEG takes evidence: a stated type or an electrode's name. Only where no channel has any are the nameless
    ones taken. Many programs call everything EEG, so a name such as "Counter", or its values, overrule that.
    """
    kinds: list[str | None] = []
    nothing = [""] * len(names)
    for name, given, does in zip(names, stated or nothing, behaviours or nothing, strict=True):
        given = "" if _VAGUE.fullmatch(given.strip()) else given.strip().casefold()
        kind = named_kind(name) or given or None
        if given not in ("", "eeg"):
            kind = named_kind(given) or given
        if does and kind in ("eeg", None) and not (does == "flat" and is_electrode(name)):
            kind = "misc"
        kinds.append(kind)
    plain = [not kind and bool(_NUMBERED.fullmatch(name)) for name, kind in zip(names, kinds, strict=True)]
    alive = [kind for kind, does in zip(kinds, behaviours or nothing, strict=True) if not does]
    if "eeg" not in alive and not any(plain):
        return [kind or "eeg" for kind in kinds]
    # Among a few electrodes, such as a named reference, many numbered channels are the EEG.
    numbers_are_eeg = sum(plain) > kinds.count("eeg")
    return [
        kind or ("eeg" if own and numbers_are_eeg else "misc") for kind, own in zip(kinds, plain, strict=True)
    ]
