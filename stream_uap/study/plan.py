"""A design as jobs. A job is named by a hash of all that decides its product, so equal work is done once."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from stream_uap.core.task import Task
from stream_uap.study.design import PLAY, SEARCH, SHAPE, Condition, Design, heading, label

Kind = Literal["victim", "template", "cell", "example"]
SEEDS = 2**31  # a recipe's seeds lie below this, and those of substitutes above


class Fold(NamedTuple):
    """One split into training, validation and test data. `subject` is the one that tests."""

    data: str
    protocol: str
    subject: str
    block: int

    def __str__(self) -> str:
        return f"{self.data} {self.protocol}, subject {self.subject}" + f", fold {self.block}" * (
            self.protocol == "within"
        )


class Job(NamedTuple):
    """subjects: the digests of the recordings that it reads, and the place among them of the one that tests.

    needs: the jobs whose products it takes: a victim, then any template.
    """

    kind: Kind
    key: str
    fold: Fold
    subjects: tuple[tuple[str, ...], int]
    options: dict[str, Any]
    needs: tuple["Job", ...]

    def __str__(self) -> str:
        victim = self.needs[0] if self.needs else self
        crafting = (self.needs[-1] if len(self.needs) > 1 else self).options
        axes = [axis for axis in ("method", "xi", "size", "target", "seed") if axis in crafting]
        attack = heading(axes, (label(axis, crafting[axis]) for axis in axes))
        return f"{self.kind} of {self.fold}: {victim.options['arch']} {attack}"


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:20]


def attack_of(condition: Condition, task: Task) -> dict[str, Any]:
    """The options of `craft`. Noise knows no victim, and matched noise is made from the TLM template."""
    options = {
        axis: condition[axis] for axis in (SHAPE if condition["method"] == "noise" else SHAPE | SEARCH)
    }
    if options["method"] == "matched":
        options["method"] = "tlm"
    if options.get("against") == "same":
        options["against"] = condition["defence"]
    if options["size"] == f"{task.n_channels}x{task.n_times}":
        options["size"] = None
    return options


def repeats_of(condition: Condition) -> Iterator[tuple[Fold, int]]:
    for block, subject, seed in product(condition["fold"], condition["subject"], condition["seed"]):
        yield Fold(condition["data"], condition["protocol"], subject, block), seed


def job_for(design: Design, condition: Condition, fold: Fold, seed: int, kind: Kind = "cell") -> Job:
    """One cell of a table, with the jobs behind it. Its victims hold only the defence that it needs."""
    subjects = _subjects(design, fold)

    def job(kind: Kind, options: dict[str, Any], *needs: Job) -> Job:
        parts = (
            design.version,
            kind,
            fold.protocol,
            fold.block,
            subjects,
            options,
            [need.key for need in needs],
        )
        return Job(kind, fingerprint(*parts), fold, subjects, options, needs)

    def victim(arch: str, defence: str, seed: int) -> Job:
        return job("victim", {**design.train, "arch": arch, "defences": [defence], "seed": seed})

    network, substitute = condition["network"], condition["substitute"]
    scored = victim(network, condition["defence"], seed)
    options = {"defence": condition["defence"], "seed": seed}
    if condition["method"] == "none":
        return job(kind, options, scored)
    attack = attack_of(condition, design.data[fold.data].task)
    # A gray-box attacker who guesses the architecture still does not have the victim's weights.
    known = victim(
        substitute or network, attack.get("against", "none"), seed + SEEDS * (substitute == network)
    )
    options |= {axis: condition[axis] for axis in PLAY} | {"matched": condition["method"] == "matched"}
    return job(kind, options, scored, job("template", attack | {"seed": seed}, known))


def example_for(design: Design, condition: Condition) -> Job:
    return job_for(design, condition, *next(repeats_of(condition)), "example")


def batches_of(design: Design) -> Iterator[list[Job]]:
    """The cells and examples of one fold and seed at a time, so the plan is never in memory as a whole."""
    conditions = [own for grid in design.tables.values() for own in grid.conditions]
    examples = [example_for(design, own) for grid in design.tables.values() for own in grid.examples()]
    alike = defaultdict(list)  # two data sets may hold the same subject
    for fold in dict.fromkeys(fold for own in conditions for fold, _ in repeats_of(own)):
        alike[fold.protocol, fold.block, _subjects(design, fold)].append(fold)
    seeds = dict.fromkeys(seed for own in conditions for seed in own["seed"])
    for folds, seed in product(alike.values(), seeds):
        jobs = [job for job in examples if job.fold in folds and job.options["seed"] == seed]
        jobs += [
            job_for(design, own, fold, seed)
            for fold in folds
            for own in conditions
            if _covers(own, fold, seed)
        ]
        if jobs:
            yield _sharing_victims(jobs, design.version)


def _covers(condition: Condition, fold: Fold, seed: int) -> bool:
    repeats = (("subject", fold.subject), ("fold", fold.block), ("seed", seed))
    return fold[:2] == (condition["data"], condition["protocol"]) and all(
        value in condition[axis] for axis, value in repeats
    )


def _subjects(design: Design, fold: Fold) -> tuple[tuple[str, ...], int]:
    digests = design.data[fold.data].subjects
    names = list(digests) if fold.protocol == "cross" else [fold.subject]
    return tuple(digests[name] for name in names), names.index(fold.subject)


def _sharing_victims(jobs: list[Job], version: str) -> list[Job]:
    """Give all jobs on one network and seed one victim, with every defence.

    Their own keys stay, because a defence's weights do not depend on which others were trained beside it.
    """
    defences: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
    for job in with_needs(jobs):
        if job.kind == "victim":
            defences[job.options["arch"], job.options["seed"]] |= {"none", *job.options["defences"]}

    def shared(job: Job) -> Job:
        if job.kind != "victim":
            return job._replace(needs=tuple(map(shared, job.needs)))
        options = job.options | {"defences": sorted(defences[job.options["arch"], job.options["seed"]])}
        key = fingerprint(version, job.fold.protocol, job.fold.block, job.subjects, options)
        return job._replace(key=key, options=options)

    return list({job.key: shared(job) for job in jobs}.values())


def with_needs(jobs: list[Job], kept: Callable[[Job], bool] = lambda job: False) -> list[Job]:
    """The jobs that are not kept, and those that they still need, each after its needs."""
    found: dict[str, Job] = {}
    waiting = jobs[::-1]
    while waiting:
        job = waiting.pop()
        if job.key not in found and not kept(job):
            found[job.key] = job
            waiting += job.needs
    return sorted(found.values(), key=lambda job: get_args(Kind).index(job.kind))
