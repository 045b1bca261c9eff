"""A design as jobs. A job is named by a hash of all that decides its product, so equal work is done once."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, Literal, NamedTuple

import msgspec

from stream_uap.core.task import Task
from stream_uap.study.design import PLAY, SEARCH, SHAPE, Condition, Design, heading, label

Kind = Literal["victim", "template", "cell", "example"]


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
    data = design.data[fold.data]
    names = list(data.subjects) if fold.protocol == "cross" else [fold.subject]
    subjects = tuple(data.subjects[name] for name in names), names.index(fold.subject)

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
    attack = attack_of(condition, data.task)
    # A gray-box attacker who guesses the architecture still does not have the victim's weights.
    known = victim(substitute or network, attack.get("against", "none"), seed + (substitute == network))
    options |= {axis: condition[axis] for axis in PLAY} | {"matched": condition["method"] == "matched"}
    return job(kind, options, scored, job("template", attack | {"seed": seed}, known))


def example_for(design: Design, condition: Condition) -> Job:
    return job_for(design, condition, *next(repeats_of(condition)), "example")


def folds_of(design: Design) -> Iterator[list[Job]]:
    """The cells and examples, a fold at a time, so that the plan is never in memory as a whole."""
    conditions = [own for grid in design.tables.values() for own in grid.conditions]
    examples = [example_for(design, own) for grid in design.tables.values() for own in grid.examples()]
    for fold in dict.fromkeys(fold for own in conditions for fold, _ in repeats_of(own)):
        cells = [
            job_for(design, own, fold, seed)
            for own in conditions
            if fold[:2] == (own["data"], own["protocol"])
            and fold.subject in own["subject"]
            and fold.block in own["fold"]
            for seed in own["seed"]
        ]
        yield _sharing_victims(cells + [job for job in examples if job.fold == fold], design.version)


def _sharing_victims(jobs: list[Job], version: str) -> list[Job]:
    """Give all jobs on one network and seed one victim, with every defence. Their own keys stay as they are:
    a defence's weights do not depend on which others were trained beside it."""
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
    """The jobs that are not kept, and those that they still need: victims, templates by victim, then the rest."""
    found: dict[str, Job] = {}
    waiting = jobs[::-1]
    while waiting:
        job = waiting.pop()
        if job.key not in found and not kept(job):
            found[job.key] = job
            waiting += job.needs
    rank = {"victim": 0, "template": 1}
    return sorted(
        found.values(), key=lambda job: (rank.get(job.kind, 2), job.needs[0].key if job.needs else "")
    )
