"""From a recipe's tables to their conditions. What a worker would refuse is refused here, before any work."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import msgspec
import torch

from stream_uap.attacks import request
from stream_uap.attacks.request import METHODS, Request
from stream_uap.core.errors import InputError, choose
from stream_uap.core.microvolts import spelt
from stream_uap.core.paradigms import PARADIGMS
from stream_uap.core.speller.grid import Grid, needed
from stream_uap.core.task import Task
from stream_uap.core.version import version
from stream_uap.defences.catalogue import steps_of
from stream_uap.defences.training import TrainingOptions
from stream_uap.experiments import per_input
from stream_uap.models.networks.architectures import ARCHITECTURES, architecture_for, build_network
from stream_uap.study import design
from stream_uap.study.design import (
    AXES,
    BLOCKS,
    EACH,
    PER_INPUT,
    REPEATS,
    Condition,
    DataSet,
    StudyDesign,
    TableDesign,
)
from stream_uap.study.own import DEFENCE_AXES, OwnWork
from stream_uap.study.plan import SEEDS, attack_of
from stream_uap.study.recipe import Recipe, TableLayout, typed, within

MAX_CONDITIONS = 10_000
MAX_CELLS = 1_000_000
MOST = {"placements": 10_000, "substitute_seed": SEEDS - 1, "test_trials": 10**9}
CURVES = (*design.MEASURES, "trials", "size", "batch", "alpha", "steps", "queries")
UNSET = ("none", "all")  # TOML has no null
PAIRS = ("band", "nullify")
TEMPLATE_ONLY = (design.SHAPE | design.SEARCH | design.PLAY).keys() - EACH.keys()
CHOICES = {
    "protocol": design.PROTOCOLS,
    "method": ("none", *METHODS, "matched", "speller", *PER_INPUT, "audit"),
    "tier": design.TIERS,
    "paradigm": tuple(PARADIGMS),
}
BUILT_IN = (*CHOICES["method"], *ARCHITECTURES, *request.PENALTIES)

Axes = dict[str, list[Any]]
Tables = dict[str, tuple[TableLayout, list[Axes]]]


def _defaults() -> Condition:
    """The budget is left open, since it depends on the method."""
    crafting = {name: getattr(Request(), name) for name in design.SHAPE | design.SEARCH}
    others = {"protocol": "within", "defence": "none", "offset": 0.0, "gain": 1.0, "xi": None}
    others |= dict.fromkeys(design.ERRORS, 0.0) | {"allow_errors": False}
    return dict.fromkeys(AXES) | crafting | others


def proofread(recipe: Recipe) -> Tables:
    """Each table's layout and cases. This needs no data, so a typo is found before any download."""
    with within("train"):
        TrainingOptions(**msgspec.to_builtins(recipe.train))
    with within("defaults"):
        defaults = axes_in(recipe.defaults)
    tables = {}
    for name, written in recipe.table.items():
        with within(f"table.{name}"):
            known = [*TableLayout.__struct_fields__, "case", "paradigm", *AXES]
            written = {choose("key", key, known): value for key, value in written.items()}
            shown = {key: written.pop(key) for key in TableLayout.__struct_fields__ if key in written}
            layout = typed(shown, TableLayout)
            cases = msgspec.convert(written.pop("case", []), list[dict[str, Any]]) or [{}]
            layout.show = [choose("metric", metric, design.METRICS) for metric in layout.show or [""]]
            layout.columns = [choose("axis", axis, AXES) for axis in layout.columns]
            layout.rows = layout.rows and [choose("axis", axis, AXES) for axis in layout.rows]
            layout.figures = layout.figures and [choose("figure", f, design.FIGURES) for f in layout.figures]
            tables[name] = layout, [defaults | axes_in(written) | axes_in(case) for case in cases]
    return tables


def axes_in(written: Mapping[str, Any]) -> Axes:
    kinds, axes = AXES | {"paradigm": str}, {}
    optional = {axis for axis, value in _defaults().items() if value is None} - {"data", "target", *REPEATS}
    for key, value in written.items():
        axis = choose("key", key, kinds)
        one = not isinstance(value, list) or (
            axis in PAIRS and all(isinstance(v, int | float) for v in value)
        )
        with within(axis):
            values = [
                None if axis in optional and own in UNSET else msgspec.convert(own, kinds[axis])
                for own in ([value] if one else value)
            ]
            if not values:
                raise InputError("the list is empty; give a value, or leave the key out")
        axes[axis] = [_spelt(axis, own) for own in values]
    return axes


def _spelt(axis: str, value: Any) -> Any:
    """A built-in name in its own spelling. MODULE:NAME stays as it is."""
    if axis in DEFENCE_AXES:
        if axis == "against" and value.casefold() == "same":
            return "same"
        words = (word.strip() for word in value.split("+"))
        return "+".join(word if ":" in word else next(iter(steps_of([word]))) for word in words)
    if axis in ("xi", "robust_xi") and value is not None:
        return spelt(value)
    if axis == "method" and ":" in value:
        return value
    return choose(axis, value, CHOICES[axis]) if axis in CHOICES else value


def design_of(recipe: Recipe, written: Tables, data: Mapping[str, DataSet], own_work: OwnWork) -> StudyDesign:
    tables = {}
    for name, (layout, cases) in written.items():
        with within(f"table.{name}"):
            listed = {*(layout.rows or ()), *layout.columns}
            found = (own for case in cases for own in conditions_of(case, data, listed))
            if conditions := list({msgspec.json.encode(own): own for own in found}.values()):
                tables[name] = _grid(layout, conditions, own_work.names)
            for own in (own for own in conditions if design.is_file(own["network"])):
                for subject in own["subject"]:
                    own_work.add_file(design.network_for(own["network"], own["data"], subject))
    cells = sum(
        math.prod(len(own[axis]) for axis in REPEATS) for t in tables.values() for own in t.conditions
    )
    if not 0 < cells <= MAX_CELLS:
        raise InputError(f"the tables have {cells:,} cells for this data; a study takes 1 to {MAX_CELLS:,}")
    return StudyDesign(
        title=recipe.title,
        note=recipe.note,
        version=version(),
        data=dict(data),
        train=msgspec.to_builtins(recipe.train),
        tables=tables,
        digests=own_work.digests,
    )


def conditions_of(
    case: Axes, data: Mapping[str, DataSet], listed: Collection[str] = ()
) -> Iterator[Condition]:
    """listed: the repeats that a table shows one by one."""
    names = [choose("data", name, data) for name in case.get("data", data)]
    for name, protocol in product(names, case.get("protocol", ["within"])):
        task, subjects = data[name].task, list(data[name].subjects)
        if task.paradigm not in case.get("paradigm", PARADIGMS):
            continue
        if protocol in ("cross", "others") and len(subjects) < 2:
            raise InputError(
                f"the protocol {protocol} needs two subjects or more, and {name} has one; use within"
            )
        folds = case.get("fold", range(1, BLOCKS + 1)) if protocol in ("within", "others") else [1]
        if not all(1 <= fold <= BLOCKS for fold in folds):
            raise InputError(f"fold must be from 1 to {BLOCKS}")
        if not all(0 <= seed < SEEDS for seed in case.get("seed", ())):
            raise InputError(f"seed must be from 0 to {SEEDS - 1}")
        people = [choose("subject", str(own), subjects) for own in case.get("subject", subjects)]
        axes = {axis: case.get(axis, [default]) for axis, default in _defaults().items()}
        axes |= {"data": [name], "protocol": [protocol]}
        for axis, values in (("subject", people), ("fold", folds), ("seed", case.get("seed", [0]))):
            distinct = list(dict.fromkeys(values))
            axes[axis] = [[value] for value in distinct] if axis in listed else [distinct]
        if axes["target"] == ["*"]:
            axes["target"] = list(task.classes)
        if (count := math.prod(map(len, axes.values()))) > MAX_CONDITIONS:
            raise InputError(
                f"its grid has {count:,} conditions; the limit is {MAX_CONDITIONS:,}, so split it"
            )
        for point in product(*axes.values()):
            yield _settled(dict(zip(axes, point, strict=True)), task, data[name].grid)


def _settled(own: Condition, task: Task, speller: Grid | None) -> Condition:
    """A condition in one spelling, so that equal ones share their work."""
    own["network"] = _network(task, own["network"])
    own["substitute"] = own["substitute"] and _network(task, own["substitute"])
    _check_files(own)
    steps_of([own["defence"]], task, speller=speller)
    if own["method"] == "speller":
        needed(speller, "the method speller")
    TrainingOptions(**{axis: own[axis] for axis in design.TRAINING if own[axis] is not None})
    for axis, most in MOST.items():
        if own[axis] is not None and not 1 <= own[axis] <= most:
            raise InputError(f"{axis} must be from 1 to {most:,}")
    own["target"] = own["target"] and task.classes[task.class_index(own["target"])]
    if shares := re.fullmatch(r"(\d{1,3})%x(\d{1,3})%", own["size"] or ""):
        wholes = zip(shares.groups(), (task.n_channels, task.n_times), strict=True)
        own["size"] = "x".join(str(math.ceil(int(share) * whole / 100)) for share, whole in wholes)
    if own["method"] in PER_INPUT:
        return _settled_per_input(own, task)
    if own["method"] == "audit":
        return _settled_audit(own, task)
    if own["tier"]:
        raise InputError(f"tier is an axis of the method audit, not of {own['method']}")
    own["xi"] = Request().xi if own["xi"] is None else own["xi"]
    if own["method"] == "none":
        return own
    attack = Request(**attack_of(own, task))
    limits = request.limits_for(attack, task, None if task.kind.image else 1.0, torch.device("cpu"))
    request.penalty_for(attack.penalty, attack.alpha)
    form = limits.form
    form.schedule.changed(own["play"], own["offset"], **design.errors_of(own)).check(
        form.columns // form.schedule.parts, task, attack.tap
    )
    if not math.isfinite(own["gain"]):
        raise InputError(f"gain must be a finite number, got {own['gain']}")
    return own | {"schedule": limits.form.schedule.name, "tap": attack.tap, "norm": limits.budget.norm}


def _check_files(own: Condition) -> None:
    if design.is_file(own["substitute"] or ""):
        raise InputError("a substitute is trained on each fold; name an architecture or MODULE:NAME")
    if design.is_file(own["network"]) and own["protocol"] != "split":
        raise InputError(
            f"{own['network']} is trained already, and the protocol {own['protocol']} would test it on its training "
            'data; use protocol = "split", or name its class as MODULE:NAME to train it on each fold'
        )
    if design.is_our_file(own["network"]) and any(own[axis] is not None for axis in design.TRAINING):
        raise InputError(f"{own['network']} is trained already; leave out {', '.join(design.TRAINING)}")


def _settled_audit(own: Condition, task: Task) -> Condition:
    usual, chosen = _defaults(), (design.SHAPE | design.SEARCH | design.PLAY | design.SUBSTITUTE).keys()
    if given := sorted(axis for axis in chosen - {"method", "xi", "steps"} if own[axis] != usual[axis]):
        raise InputError(f"an audit chooses its own {given[0]}; it takes xi, steps and tier")
    if own["protocol"] == "others" or (own["tier"] == "reactive" and task.kind.image):
        raise InputError("an audit has no protocol others, and images have no tier reactive")
    Request(steps=own["steps"])
    return own | {"tier": own["tier"] or "live", "xi": task.kind.budget if own["xi"] is None else own["xi"]}


def _settled_per_input(own: Condition, task: Task) -> Condition:
    """The axes that this method lacks are unset, so that no label claims a tap or a budget that it ignores."""
    if own["target"] is not None:
        raise InputError(f"{own['method']} is untargeted; use the method tlm for a target")
    method = per_input.Method(method=PER_INPUT[own["method"]], labels=own["labels"])
    given = {name: own[name] for name in method.settings(task)}
    budget = replace(method, **given).settings(task).get("xi")
    return own | dict.fromkeys([*TEMPLATE_ONLY, *per_input.RANGES]) | given | {"xi": budget}


def _applies(axis: str, own: Condition) -> bool:
    lacking = own["method"] in PER_INPUT and own[axis] is None
    return not (lacking and axis in TEMPLATE_ONLY | per_input.RANGES.keys())


@cache
def _network(task: Task, name: str | None) -> str:
    if name and (":" in name or design.is_file(name)):
        return name
    name = architecture_for(task, name)
    with torch.device("meta"):
        build_network(task, name)  # refuses trials that are too short for it
    return name


def _grid(layout: TableLayout, conditions: list[Condition], names: dict[str, str]) -> TableDesign:
    grid = TableDesign(**msgspec.structs.asdict(layout), conditions=conditions, names=names)
    taken = {axis: {repr(own[axis]) for own in conditions if _applies(axis, own)} for axis in AXES}
    varied = [axis for axis in AXES if axis not in REPEATS and len(taken[axis]) > 1]
    if grid.rows is None:
        grid.rows = [axis for axis in dict.fromkeys(("data", *varied)) if axis not in grid.columns]
    placed: dict[object, Condition] = {}
    for own in conditions:
        if (other := placed.setdefault(grid.labels(own), own)) is not own:
            axis = next(axis for axis in AXES if own[axis] != other[axis])
            raise InputError(
                f"two conditions that differ in {axis} fall on one place; add it to rows or columns"
            )
    if grid.compare:
        axis = choose("axis to compare on", grid.compare[0], [*grid.rows, *grid.columns])
        labels = dict.fromkeys(grid.label(axis, own[axis]) for own in conditions)
        if len(grid.compare) != 3:
            raise InputError(
                'compare takes an axis and two of its values, such as ["method", "deepfool", "tlm"]'
            )
        if axis in design.OTHER_PEOPLE and grid.test not in (None, "mann-whitney"):
            raise InputError(
                f"two values of {axis} are different people, so no paired test applies; leave out test"
            )
        grid.compare = [axis, *(choose(axis, grid.label(axis, value), labels) for value in grid.compare[1:])]
    with within("paper"):
        numbers = [number for numbers in grid.published().values() for number in numbers if number]
        if wrong := [number for number in numbers if not re.fullmatch(r"-?\d*\.?\d+", number)]:
            raise InputError(f"{wrong[0]!r} is not a number; write one for each metric, such as .81/.79")
    if grid.figures is None:
        first = "scores" if not grid.columns else "curve" if grid.columns[-1] in CURVES else "grid"
        grid.figures = [first, "predictions", "trial", "templates", "features", "roc"]
    if "curve" in grid.figures and not grid.columns:
        raise InputError('a curve runs along the last of the columns; set them, such as columns = ["xi"]')
    return grid
