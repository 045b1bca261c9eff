"""The ADMIT thesis's tables: their recipe as a study, and the study's cells in their layout."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import msgspec

from stream_uap.core.errors import InputError, RunError, choose
from stream_uap.core.files import PathLike, find, written_whole
from stream_uap.core.recording import SPLITS, load_recording
from stream_uap.core.score import StreamScore, stream_of
from stream_uap.experiments.per_input import Method
from stream_uap.study import expand
from stream_uap.study.design import PER_INPUT, StudyDesign
from stream_uap.study.plan import fingerprint, first_job
from stream_uap.study.recipe import Data, Recipe, TrainSection, read_as, within
from stream_uap.study.run import run_study
from stream_uap.study.store import Store

CLEAN = "clean"
# Their classifier is trained on masked images.
NULLIFIED = ("nullify-train", "nullify", "admit", "admit-random")
ADMIT = ("none", "reconstruct", "nullify-test", *NULLIFIED)


class ThesisRow(msgspec.Struct, forbid_unknown_fields=True):
    """thesis: its figure in percent for each of the table's defences."""

    attack: str
    nullify: tuple[float, float] | None = None
    thesis: list[float] | None = None


class ThesisTable(msgspec.Struct, forbid_unknown_fields=True):
    """crafted_on: another seed's network, the undefended one, each defence's classifier, or all of it."""

    title: str
    crafted_on: Literal["substitute", "undefended", "classifier", "defence"]
    defences: list[str]
    rows: list[ThesisRow]

    def __post_init__(self) -> None:
        self.defences = [choose("defence", name, ADMIT) for name in self.defences]
        if any(row.thesis is not None and len(row.thesis) != len(self.defences) for row in self.rows):
            raise InputError(f"each row of {self.title!r} needs one thesis figure for each defence")

    def places(self) -> Iterator[tuple[ThesisRow, str, float | None]]:
        for row in self.rows:
            for column, defence in enumerate(self.defences):
                yield row, defence, row.thesis[column] if row.thesis else None


class ThesisRecipe(msgspec.Struct):
    """attacks: by name, the options of `attack`: those of its method, and `trials`."""

    recording: str
    attacks: dict[str, dict[str, Any]]
    tables: list[ThesisTable]
    arch: str = "mnist"
    nullify: tuple[float, float] = (3.0, 4.0)
    steps: int | None = None
    seed: int = 0

    def case(self, table: ThesisTable, row: ThesisRow, defence: str) -> dict[str, Any]:
        """One cell, in the axes of a study."""
        axes = {"protocol": "split", "network": self.arch, "seed": self.seed, "defence": defence}
        masked = defence == "nullify-test" or defence in NULLIFIED
        axes["nullify"] = list(row.nullify if row.nullify and masked else self.nullify)
        if (name := choose("attack", row.attack, [CLEAN, *self.attacks])) == CLEAN:
            return axes | {"method": "none"}
        options = dict(self.attacks[name])
        axes["test_trials"] = options.pop("trials", "all")
        for key in options:
            choose("option", key, [field.name for field in fields(Method)])
        method = msgspec.convert(options, Method).method
        attackers: dict[str, dict[str, Any]] = {
            "substitute": {"substitute": self.arch, "substitute_seed": 1},
            "undefended": {},
            "classifier": {"against": "nullify-train" if defence in NULLIFIED else "none"},
            "defence": {"against": defence},
        }
        ours = {theirs: name for name, theirs in PER_INPUT.items()}
        return axes | options | {"method": ours[method]} | attackers[table.crafted_on]

    def as_study(self, title: str, images: Path) -> Recipe:
        tables = {
            f"table-{number}": {
                "title": table.title,
                "show": ["accuracy", "correct_ignoring_detector", "correct_or_rejected"],
                "figures": [],
                "case": [self.case(table, row, defence) for row, defence, _ in table.places()],
            }
            for number, table in enumerate(self.tables, 1)
        }
        data = {"images": Data(files={"1": str(images.absolute())})}
        return Recipe(title=title, data=data, train=TrainSection(self.steps, self.nullify), table=tables)


def thesis(
    recipe: PathLike,
    folder: PathLike,
    *,
    recording: PathLike | None = None,
    overwrite: bool = False,
    **running: Any,
) -> dict[str, Any]:
    """Run or resume the study in `folder`, write its tables to results.json there, and return them.

    recording: another file than the one that the recipe names.
    running: options of `run_study`.
    """
    path, out = find(recipe), Path(folder).expanduser() / "results.json"
    plan, store = read_as(path, ThesisRecipe), Store(out.with_name("study"))
    if recording is None and not Path(plan.recording).exists():
        raise InputError(
            f"the recipe needs {plan.recording}; make it from the data set's four idx files with "
            f"`stream-uap import *-ubyte.gz --paradigm image --out {plan.recording}`, or give --recording"
        )
    data = load_recording(images := find(recording or plan.recording))
    if not data.task.kind.image:
        raise InputError(f"the thesis's tables are about images, but {images} is EEG; use `stream-uap study`")
    digest = fingerprint(data.runs, data.labels.tobytes(), plan)
    if out.is_file() and not overwrite and digest.encode() not in out.read_bytes():
        raise InputError(f"{out} is from another recipe or recording; use another --out, or --overwrite")
    with within(path.name):
        written = plan.as_study(path.name, images)
    if (study := run_study(written, store.folder, **running)).failed:
        raise RunError(study.failures())
    results = {
        "digest": digest,
        "source": data.source,
        "images": {split: len(data.labels_of(split)) for split in SPLITS[:3]},
        "arch": plan.arch,
        "seed": plan.seed,
        "attacks": plan.attacks,
        "tables": [_laid_out(plan, table, store, study.design) for table in plan.tables],
    }
    with written_whole(out, overwrite=True, kind="table of results") as file:
        file.write(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    return results


def _laid_out(plan: ThesisRecipe, table: ThesisTable, store: Store, design: StudyDesign) -> dict[str, Any]:
    cells = []
    for row, defence, published in table.places():
        (condition,) = expand.conditions_of(expand.axes_in(plan.case(table, row, defence)), design.data)
        place = {"attack": row.attack, "nullify": list(row.nullify or plan.nullify), "defence": defence}
        score = stream_of(store.load(first_job(design, condition)).score)
        cells.append(place | {"thesis": published} | _readings(score))
    return {"title": table.title, "crafted_on": table.crafted_on, "cells": cells}


def _readings(score: StreamScore) -> dict[str, Any]:
    """The counts, and the three things that the thesis's "accuracy" could mean, in percent as it gives them."""
    counts, total = score["counts"], sum(score["counts"].values())
    passable = round((score["correct_ignoring_detector"] or 0) * total)
    readings = {
        "accepted_and_correct": counts["correct"],
        "correct_or_rejected": counts["correct"] + counts["rejected"],
        "correct_ignoring_detector": passable,
    }
    percent = {name: round(100 * count / total, 2) for name, count in readings.items()}
    return counts | {"rejected_correct": passable - counts["correct"]} | percent
