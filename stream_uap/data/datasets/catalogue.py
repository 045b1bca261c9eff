"""The public data sets that have a name here. Light to import, so that listing them is instant."""

from typing import Any, NamedTuple


class ImageSet(NamedTuple):
    """digests: the start of the SHA-256 of the unpacked training images and labels, then of the test pair."""

    url: str
    credit: str
    classes: list[str]
    digests: tuple[str, ...]


SETS = {
    "physionet": "PhysioNet motor imagery, both fists against both feet; subjects 1-109",
    "physionet-hands": "PhysioNet motor imagery, left against right fist; subjects 1-109",
    "mnist": "handwritten digits",
    "fashion-mnist": "pictures of clothes",
    "iv2a": "BCI Competition IV 2a, four classes of imagery; subjects 1-9; needs MOABB",
    "epfl-p300": "EPFL P300; subjects 1-4 and 6-9; needs MOABB",
    "kaggle-ern": "Kaggle's error potentials, from your own download in --folder",
}

# MOABB's class, and the attack paper's rate.
MOABB_SETS: dict[str, tuple[str, dict[str, Any]]] = {
    "iv2a": ("BNCI2014_001", {"resample": 128}),
    "epfl-p300": ("EPFLP300", {"resample": 256}),
}

IMAGE_SETS = {
    "mnist": ImageSet(
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        "MNIST (LeCun, Cortes, Burges), CC BY-SA 3.0",
        list("0123456789"),
        (
            "ba891046e6505d7aadcbbe25680a0738",
            "65a50cbbf4e906d70832878ad85ccda5",
            "0fa7898d509279e482958e8ce81c8e77",
            "ff7bcfd416de33731a308c3f266cc351",
        ),
    ),
    "fashion-mnist": ImageSet(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        "Fashion-MNIST (Xiao, Rasul, Vollgraf 2017), MIT licence",
        ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"],
        (
            "c59f468a2f672dc815687fe0f8388776",
            "bad3541b69d912435c50bb6ba87bec29",
            "5b4141f0afbad91edebe8549f8fcffe0",
            "0402a96d92fd2663957122ceb108a494",
        ),
    ),
}
