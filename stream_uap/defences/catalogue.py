"""Each defence as the parts that it puts together, in the order in which a trial meets them."""

from typing import NamedTuple


class Defence(NamedTuple):
    """
    cancel: subtract what repeats from the stream.
    reconstruct: pass each trial through the autoencoder, and reject those that it changes too much.
    mask: nullify random features of each trial at run time.
    classifier: trained on "plain" trials, on "nullified" ones, or to be "robust".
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
}
