"""A design as jobs. A job is named by a hash of all that decides its product, so equal work is done once."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from stream_uap.core.task import Task
from stream_uap.study.design import (
    EACH,
    PER_INPUT,
    PLAY,
    SEARCH,
    SHAPE,
    TRAINING,
    Condition,
    StudyDesign,
    errors_of,
    heading,
    label,
    network_for,
)

Kind = Literal["victim", "template", "cell", "example"]
SEEDS = 2**32
ONLY_FOR = {"latency": "reactive", "queries": "query"}


class Fold(NamedTuple):
    """One split into training, validation and test data. `subject` is the one that tests."""

    data: str
    protocol: str
    subject: str
    block: int

    def __str__(self) -> str:
        block = f", fold {self.block}" if self.protocol == "within" else ""
        return f"{self.data} {self.protocol}, subject {self.subject}{block}"


class Job(NamedTuple):
    """subjects: the digests of the recordings that it reads, and the place among them of the one that tests.

    needs: the jobs whose products it takes: a victim, then any template or substitute. A victim may
    need another, whose parts it reuses.
    """

    kind: Kind
    key: str
    fold: Fold
    subjects: tuple[tuple[str, ...], int]
    options: dict[str, Any]
    needs: tuple["Job", ...]

    def __str__(self) -> str:
        victim = self if self.kind == "victim" else self.needs[0]
        templates = (need.options for need in self.needs if need.kind == "template")
        crafting = next(templates, self.options.get("per_input", self.options))
        axes = [axis for axis in ("method", "xi", "size", "target", "seed") if axis in crafting]
        attack = heading(axes, (label(axis, crafting[axis]) for axis in axes))
        return f"{self.kind} of {self.fold}: {victim.options['arch']} {attack}"

    def shares_attack(self, other: "Job") -> bool:
        """Whether both score one per-input attack, which is too large to keep, or show tiers of one audit."""
        varied = {"tier": None} if "audit" in self.options else {"defence": None}
        return (
            not self.options.keys().isdisjoint(("per_input", "audit"))
            and self.options | varied == other.options | varied
            and [need.key for need in self.needs] == [need.key for need in other.needs]
        )


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:20]


def attack_of(condition: Condition, task: Task) -> dict[str, Any]:
    """The options of `craft` or `attack`. Noise knows no victim, and matched noise is made from the TLM template."""
    method = condition["method"]
    if method in PER_INPUT:
        options = _given(condition, EACH) | {"method": PER_INPUT[method]}
    else:
        axes = [axis for axis in (SHAPE if method == "noise" else SHAPE | SEARCH) if axis in condition]
        options = {axis: condition[axis] for axis in axes if ONLY_FOR.get(axis, method) == method}
        options["method"] = "tlm" if method in ("matched", "speller") else method
        if method == "speller":
            options["speller"] = True
        if condition.get("allow_errors"):
            options |= errors_of(condition)
        if options["size"] == f"{task.n_channels}x{task.n_times}":
            options["size"] = None
    if options.get("against") == "same":
        options["against"] = condition["defence"]
    return options


def _given(condition: Condition, axes: dict[str, Any]) -> dict[str, Any]:
    return {axis: condition[axis] for axis in axes if condition.get(axis) is not None}


def repeats_of(condition: Condition) -> Iterator[tuple[Fold, int]]:
    """The victim's folds and seeds."""
    protocol = "within" if condition["protocol"] == "others" else condition["protocol"]
    for block, subject, seed in product(condition["fold"], condition["subject"], condition["seed"]):
        yield Fold(condition["data"], protocol, subject, block), seed


def _job(design: StudyDesign, kind: Kind, fold: Fold, options: dict[str, Any], *needs: Job) -> Job:
    digests = design.data[fold.data].subjects
    names = list(digests) if fold.protocol == "cross" else [fold.subject]
    subjects = tuple(digests[name] for name in names), names.index(fold.subject)
    parts = design.version, kind, fold.protocol, fold.block, subjects, options, [need.key for need in needs]
    named = (options.get("arch"), options.get("method"), options.get("penalty"), *options.get("defences", ()))
    sources = [design.digests[name] for name in named if name in design.digests]
    return Job(kind, fingerprint(*parts, *sources), fold, subjects, options, needs)


def job_for(design: StudyDesign, condition: Condition, fold: Fold, seed: int, kind: Kind = "cell") -> Job:
    """One cell of a table, with the jobs behind it. Its victims hold only the defences that it needs."""
    defence, training = condition["defence"], _given(condition, TRAINING)
    network = network_for(condition["network"], fold.data, fold.subject)
    scored = _victim(design, fold, network, [defence], seed, training)
    options = {"defence": defence, "seed": seed} | _given(condition, {"test_trials": int})
    if condition["method"] == "none":
        return _job(design, kind, fold, options, scored)

    if condition["method"] == "audit":
        asked = {"audit": _given(condition, {"xi": float, "steps": int}), "tier": condition["tier"]}
        return _job(design, kind, fold, options | asked, scored)
    attack = attack_of(condition, design.data[fold.data].task)
    against, strangers = attack.get("against", "none"), condition["protocol"] == "others"
    theirs = fold._replace(protocol="cross", block=1) if strangers else fold
    substitute = condition["substitute"] or (network if strangers else None)
    # An attacker who guesses the architecture still has neither the victim's weights nor their start.
    shift = (condition.get("substitute_seed") or SEEDS // 2) if substitute == network else 0
    # The training axes are settings of the defences and of `linear`; any other unaware attacker serves a whole sweep.
    arch = substitute or network
    matters = training if against != "none" or arch == "linear" else {}
    known = _victim(design, theirs, arch, [against], (seed + shift) % SEEDS, matters)
    if condition["method"] in PER_INPUT:
        both = _victim(design, fold, network, [defence, against], seed, training)
        needs = (scored, known) if substitute else (both,)
        return _job(design, kind, fold, options | {"per_input": attack}, *needs)
    options |= {axis: condition[axis] for axis in PLAY if axis in condition}
    template = _job(design, "template", theirs, attack | {"seed": seed}, known)
    return _job(design, kind, fold, options | {"matched": condition["method"] == "matched"}, scored, template)


def _victim(
    design: StudyDesign, fold: Fold, arch: str, defences: list[str], seed: int, training: dict[str, Any]
) -> Job:
    options = design.train | training | {"arch": arch, "defences": defences, "seed": seed}
    return _job(design, "victim", fold, options)


def first_job(design: StudyDesign, condition: Condition, kind: Kind = "cell") -> Job:
    return job_for(design, condition, *next(repeats_of(condition)), kind)


def batches_of(design: StudyDesign) -> Iterator[list[Job]]:
    """The cells and examples of one subject and seed at a time, so the plan is never in memory as a whole."""
    conditions = [own for grid in design.tables.values() for own in grid.conditions]
    examples = [
        first_job(design, own, "example") for grid in design.tables.values() for own in grid.examples()
    ]
    alike = defaultdict(list)  # two data sets may hold the same subject
    for name, data in design.data.items():
        for subject, digest in data.subjects.items():
            alike[digest].append((name, subject))
    seeds = dict.fromkeys(seed for own in conditions for seed in own["seed"])
    for people, seed in product(alike.values(), seeds):
        jobs = [job for job in examples if (job.fold.data, job.fold.subject) in people]
        jobs = [job for job in jobs if job.options["seed"] == seed]
        for own, (name, subject) in product(conditions, people):
            if own["data"] == name and subject in own["subject"] and seed in own["seed"]:
                repeats = repeats_of(own | {"subject": [subject], "seed": [seed]})
                jobs += [job_for(design, own, *repeat) for repeat in repeats]
        if jobs:
            yield _sharing_victims(design, jobs)


def _sharing_victims(design: StudyDesign, jobs: list[Job]) -> list[Job]:
    """Give all jobs on one fold, network and seed one victim, with every built-in defence that they need.

    Their own keys stay, because a defence's weights do not depend on which others were trained beside it. Other
    training or a user's defence gets a victim that reuses that one, so its failure or its edit costs nothing else.
    """

    def holding(victim: Job, defences: Iterable[str]) -> Job:
        return _job(design, "victim", victim.fold, victim.options | {"defences": sorted({"none", *defences})})

    alike = defaultdict(list)
    for job in with_needs(jobs):
        if job.kind == "victim":
            own = (name for name in job.options["defences"] if name in design.digests)
            alike[holding(job, own).key].append(job)
    merged = {
        key: holding(victims[0], (name for victim in victims for name in victim.options["defences"]))
        for key, victims in alike.items()
    }
    shared: dict[str, Job] = {}
    for key, job in merged.items():
        base = _victim(design, job.fold, job.options["arch"], ["none"], job.options["seed"], {})
        needs = () if base.key == key else (merged.get(base.key, base),)
        shared |= dict.fromkeys((victim.key for victim in alike[key]), job._replace(needs=needs))

    def sharing(job: Job) -> Job:
        return shared.get(job.key) or job._replace(needs=tuple(map(sharing, job.needs)))

    return list({job.key: sharing(job) for job in jobs}.values())


def with_needs(jobs: list[Job], kept: Callable[[Job], bool] = lambda job: False) -> list[Job]:
    """The jobs that are not kept, and those that they still need: fold by fold, and victims first."""
    seen: set[str] = set()
    waiting, found = jobs[::-1], []
    while waiting:
        job = waiting.pop()
        if job.key not in seen and not kept(job):
            found.append(job)
            waiting += job.needs
        seen.add(job.key)
    return sorted(found, key=lambda job: (job.fold, get_args(Kind).index(job.kind)))
