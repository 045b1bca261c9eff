"""Each defence as the parts that it puts together, in the order in which a trial meets them."""

from typing import NamedTuple

from stream_uap.core.errors import InputError, choose
from stream_uap.core.task import Task

USUAL = ("cancel.usual_trial", "cancel.usual_bands")  # what the canceller knows of the training data


class Defence(NamedTuple):
    """
    cancel: subtract what repeats from the stream.
    reconstruct: pass each trial through the autoencoder, and reject those that it changes too much.
    mask: nullify random features of each trial at run time.
    classifier: trained on "plain" trials, on "nullified" ones, to be "robust" at the full budget, or to be
        "guarded" against what gets past the canceller. That one decides only the trials that were recoloured.
    """

    cancel: bool = False
    reconstruct: bool = False
    mask: bool = False
    classifier: str = "plain"

    @property
    def parts(self) -> list[str]:
        return [self.classifier] + ["reconstructor"] * self.reconstruct


DEFENCES = {
    "none": Defence(),
    "nullify-train": Defence(classifier="nullified"),
    "nullify-test": Defence(mask=True),
    "nullify": Defence(mask=True, classifier="nullified"),
    "reconstruct": Defence(reconstruct=True),
    "admit": Defence(reconstruct=True, classifier="nullified"),
    "admit-random": Defence(reconstruct=True, mask=True, classifier="nullified"),
    "robust": Defence(classifier="robust"),
    "cancel": Defence(cancel=True),
    "guard": Defence(cancel=True, classifier="guarded"),
}


def defence_for(name: str, task: Task) -> Defence:
    """Digits resemble each other and are clipped after injection, so there is no canceller for images."""
    name = choose("defence", name, DEFENCES)
    if not task.kind.image or not DEFENCES[name].cancel:
        return DEFENCES[name]
    if name == "guard":
        return DEFENCES["robust"]
    raise InputError(f"the defence {name} needs an EEG stream; for images use guard")
