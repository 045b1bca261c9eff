"""What sets one kind of decoding problem apart from another. Code asks a record, and never compares names."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from stream_uap.core.flicker import frequencies_in_names

if TYPE_CHECKING:
    from stream_uap.core.task import Task

Scaling = Literal["running", "ems", "none"] | float

NETWORKS = ("eegnet", "deep", "shallow")
FOR_EVOKED = (*NETWORKS, "csp", "xdawn", "linear")


@dataclass(frozen=True, kw_only=True)
class Paradigm:
    """
    window, band, scaling, clip, bounds: the defaults of a `Task`, which explains them.
    measured: `import` takes the scaling from the training split; `scaling` serves data made in microvolts.
    named_by: a pattern in the lower-case names of codes or files, by which `import` recognises it.
    pace: the seconds between trials, by which it does so otherwise.
    victims: the architectures that suit it, the default first.
    budget: the usual budget of an attack, in normalised units.
    image: its trials are pictures, with no unit, no filter and no stream between them.
    evoked: the class shows in a wave that is locked to the onset, rather than in a rhythm that lasts.
    learning_rate: the most that its classifiers train at, if they must stay under their own.
    steps: for a step of the built-in defences that does not suit it, those that take its place.
    controls: the attacks that every audit of it tries, beside those that suit any paradigm.
    frequencies: gives the frequency of each of a task's classes that is a flicker, or refuses its classes.
    """

    name: str
    window: tuple[float, float] | None = None
    band: tuple[float, float] | None = None
    scaling: Scaling = "none"
    clip: float | None = None
    bounds: tuple[float, float] | None = None
    measured: bool = False
    named_by: str | None = None
    pace: tuple[float, float] | None = None
    victims: tuple[str, ...] = (*NETWORKS, "csp", "xdawn")
    budget: float = 0.2
    image: bool = False
    evoked: bool = False
    learning_rate: float | None = None
    steps: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    controls: tuple[str, ...] = ()
    frequencies: Callable[["Task"], dict[int, float]] = lambda task: {}


# The bands, windows, budget and learning rate are the attack paper's, and the image budget is the thesis's.
# MI starts half a second after the cue, when the rhythms have reacted.
MI = Paradigm(
    name="mi",
    pace=(1.9, math.inf),
    window=(0.5, 2.5),
    band=(4.0, 40.0),
    scaling="running",
    clip=5.0,
    learning_rate=1e-3,
)
P300 = Paradigm(
    name="p300",
    pace=(0.0, 1.9),
    measured=True,
    window=(0.0, 1.0),
    band=(1.0, 40.0),
    scaling=10.0,
    clip=5.0,
    evoked=True,
    victims=FOR_EVOKED,
)
ERN = Paradigm(
    name="ern",
    window=(0.0, 1.3),
    band=(1.0, 40.0),
    scaling="running",
    clip=5.0,
    evoked=True,
    victims=FOR_EVOKED,
)
# The gaze takes a second to arrive. The band holds the first harmonics, and stops short of the mains.
SSVEP = Paradigm(
    name="ssvep",
    named_by=r"\d ?hz\b|ssvep",
    window=(1.0, 5.0),
    band=(5.0, 45.0),
    scaling="running",
    clip=5.0,
    victims=("cca", "fbcca", *NETWORKS),
    steps={"alarm": ("line-alarm", "rivals"), "cancel": ("line-cancel",)},
    controls=("square",),
    frequencies=frequencies_in_names,
)
IMAGE = Paradigm(
    name="image",
    bounds=(0.0, 1.0),
    victims=("mnist", "fashion"),
    budget=0.3,
    image=True,
    steps={"alarm": ()},
)

PARADIGMS = {paradigm.name: paradigm for paradigm in (MI, P300, ERN, SSVEP, IMAGE)}
