"""How files of earlier format versions become today's. Recordings, templates and logs only gained fields."""

from collections.abc import Mapping

from stream_uap.core.task import Task

# Version 1 named its defences, and left their parts to the program.
PARTS_IN_1 = {
    "none": ("plain",),
    "nullify-train": ("nullified",),
    "nullify-test": ("mask", "plain"),
    "nullify": ("mask", "nullified"),
    "reconstruct": ("reconstructor", "plain"),
    "admit": ("reconstructor", "nullified"),
    "admit-random": ("reconstructor", "mask", "nullified"),
    "robust": ("robust",),
    "cancel": ("cancel", "plain"),
    "guard": ("cancel", "guarded"),
}


def upgraded_from_1(
    task: Task, graphs: Mapping[str, bytes]
) -> tuple[dict[str, tuple[str, ...]], dict[str, bytes]]:
    """A version 1 model's parts and graphs.

    Its `guard` left every quiet trial to the plain classifier. Now the hardiest one in the file decides them all.
    """
    parts, graphs = {name: PARTS_IN_1[name] for name in graphs}, dict(graphs)
    if "guard" in parts and task.kind.image:
        parts["guard"] = ("robust",)
    elif "guard" in parts and "robust" in parts:
        parts["guard"], graphs["guard"] = ("cancel", "robust"), graphs["robust"]
    return parts, graphs
