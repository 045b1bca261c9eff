"""The attackers that meet one defence. What each does next depends on validation data alone."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import product, starmap
from typing import NamedTuple

from stream_uap.attacks.reactive import search as reactive
from stream_uap.attacks.request import QUERY_RANGE, Request
from stream_uap.attacks.universal import reject
from stream_uap.core.lane import Verdict
from stream_uap.core.progress import Progress
from stream_uap.core.schedule import STRIKES
from stream_uap.core.score import DefenceScore, rates_of
from stream_uap.core.template import Budget, Template
from stream_uap.defences.restore import restore
from stream_uap.experiments.audit.attackers import Attackers
from stream_uap.experiments.audit.crew import Crew, Job
from stream_uap.experiments.audit.findings import Cell
from stream_uap.experiments.crafter import noise_like
from stream_uap.experiments.evaluator import Evaluator
from stream_uap.experiments.per_input import Method, PerInputAttacker
from stream_uap.models.training.device import one_thread

# On a defence without memory a strike can do all that any template can, and a loop is the usual blind one.
LEADING = ("strike", "loop")
QUIET_SHARES = (0.5, 0.25)  # of the budget; the best is then refined
MOST_TARGETS = 4
QUERIES, BLACK_BOX_QUERIES = 2_000, 20_000
LOCKED_STEPS = 80  # of a reactive strike, whose decoder is fitted beforehand
ONE_COIL = {"pattern": "learnt", "gain_error": 0.3, "clock_error": 0.01}
FOOLED_BY = 1.0  # logits, after which a trial needs no more steps


class Ranked(NamedTuple):
    left: float
    attacker: str
    template: Template


Entry = tuple[str, Sequence[Template | Job[Template]]]
"""An attacker with its templates, some still being crafted. The one that leaves least becomes a cell."""


def grid_of(crew: Crew, defences: Iterable[str], progress: Progress) -> list[Cell]:
    """Every job runs on one thread, so the result is the same with any number of workers."""
    with one_thread():
        searches = [DefenceSearch(crew, defence, progress) for defence in defences]
        for search in searches:
            search.run()
        return [cell for search in searches for cell in search.cells()]


class DefenceSearch:
    """It starts each job as soon as it knows of it, and waits only where it must choose."""

    def __init__(self, crew: Crew, defence: str, progress: Progress) -> None:
        self._crew, self._attackers, self._defence, self._progress = crew, crew.attackers, defence, progress
        self._model, self._scope = crew.attackers.model, crew.attackers.scope
        victim = restore(self._model, defence)
        self._remembers, self._has_steps = victim.streams, not victim.bare
        self._noisy = any(step.random for step in victim.steps)
        self._detects = victim.detects()
        self._informed = "unaware" if defence == "none" else "aware"
        self._found: list[tuple[str, Ranked]] = []  # with their tiers
        self._each_trial = self._per_input() if "per_input" in self._scope.tiers else []

    def run(self) -> None:
        tiers = {"template": self._templates, "reactive": self._reactive}
        for tier in filter(tiers.__contains__, self._scope.tiers):
            for found in tiers[tier]():
                self._found.append((tier, found))
                self._tested(found.template)
        self._progress(f"attacking {self._defence}", 1, 1)

    def cells(self) -> Iterator[Cell]:
        for done, (tier, found) in enumerate(self._found, 1):
            yield self._cell(tier, found)
            self._progress(f"scoring {self._defence}", done, len(self._found))
        yield from map(self._crew.result, self._each_trial)

    def _templates(self) -> Iterator[Ranked]:
        scope = self._scope
        leading = [name for name in LEADING if name in scope.schedules] or scope.schedules[:1]
        requests = starmap(self._attackers.request, product(scope.taps, leading))
        yield from (leads := self._ranked(entry for request in requests for entry in self._leads(request)))
        best = min(leads, key=_left).template
        blind, others = list(self._blind(best)), list(self._others(best, leading))
        yield from (checks := self._ranked(blind))
        yield self._quietened(leads + checks)
        yield from self._ranked(others)

    def _leads(self, request: Request) -> Iterator[Entry]:
        classes = self._model.task.classes
        if not self._model.has_gradients:
            yield "transfer", [self._craft(request, transfer=True)]
            yield "query", [self._craft(self._query(request, BLACK_BOX_QUERIES))]
            return
        # An untargeted search drops a class early if it starts slowly, so a strike also pushes each to the end.
        aims = [None, *classes] if request.schedule in STRIKES and len(classes) <= MOST_TARGETS else [None]
        if self._defence != "none":
            yield "unaware", [self._craft(replace(request, target=aim)) for aim in aims]
        # Each is a cell, since a classifier's bias moves between runs, and with it the class that is best to push.
        for aim in aims:
            yield self._informed, [self._craft(replace(request, target=aim, against=self._defence))]
        controls = [name for name in self._model.task.kind.controls if name not in self._scope.attacks]
        for attack in (*controls, *self._scope.attacks):
            own = replace(request, method=attack, against=self._defence)
            yield own.name, [self._craft(own)]

    def _blind(self, best: Template) -> Iterator[Entry]:
        """Those that have no gradient of the victim, at the best template's tap and schedule."""
        request = self._attackers.request(best.tap, best.schedule.name)
        yield "noise", [noise_like(best, seed=self._scope.seed)]
        if self._model.has_gradients:
            yield "transfer", [self._craft(request, transfer=True)]
            yield "query", [self._craft(self._query(request, QUERIES))]

    def _others(self, best: Template, leading: Sequence[str]) -> Iterator[Entry]:
        """Those on which no later choice depends."""
        attackers, scope = self._attackers, self._scope
        if self._model.has_gradients and "raw" in scope.taps and "loop" in scope.schedules:
            physical = attackers.request(
                "raw", "loop", against=self._defence, steps=max(1, scope.steps // 4), **ONE_COIL
            )
            yield "physical", [self._craft(physical)]
        for tap in scope.taps if self._detects else []:
            how = {"method": "reject", "steps": scope.scaled(reject.STEPS), "against": self._defence}
            yield "reject", [self._craft(attackers.request(tap, leading[0], **how))]
        for tap in scope.taps if self._remembers else [best.tap]:
            for request in self._other_timings(tap, leading):
                if self._model.has_gradients:
                    yield self._informed, [self._craft(replace(request, against=self._defence))]
                else:
                    yield "transfer", [self._craft(request, transfer=True)]
        for name, template in scope.templates.items():
            if template.schedule.spells:
                continue
            strike = template.schedule.changed(
                "strike", every=attackers.request(template.tap, "strike").every
            )
            for timing in dict.fromkeys((template.schedule, strike)):
                if timing.name != "epoch":
                    yield name, [replace(template, schedule=timing)]

    def _query(self, request: Request, queries: int) -> Request:
        queries = max(QUERY_RANGE[0], min(QUERY_RANGE[1], self._scope.scaled(queries)))
        return replace(request, method="query", queries=queries, against=self._defence)

    def _other_timings(self, tap: str, leading: Sequence[str]) -> Iterator[Request]:
        """Without memory a defence cannot tell these from a weaker strike, so they get a short search."""
        task, scope = self._model.task, self._scope
        brief = {} if self._remembers else {"steps": max(1, scope.steps // 4)}
        for schedule in scope.schedules:
            if schedule not in leading:
                yield self._attackers.request(tap, schedule, **brief)
        if self._remembers and "bursts" in scope.schedules:
            yield self._attackers.request(tap, "bursts", every=4 * task.n_times / task.sfreq)

    def _quietened(self, so_far: Sequence[Ranked]) -> Ranked:
        """A gate or a detector may let a quieter attack through, so each attack so far is tried with less budget."""
        loud = [found for found in so_far if found.attacker != "noise"]
        tried = [found.template for found in (loud if self._has_steps else [min(loud, key=_left)])]
        classes = self._model.task.classes
        if self._has_steps and self._model.has_gradients and len(classes) <= MOST_TARGETS:
            # Which class is best to push at full budget says little where the full budget is stopped.
            strikes = {
                (one.tap, one.schedule.name) for one in tried if one.schedule.isolated and not one.reaction
            }
            jobs = [
                self._craft(self._attackers.request(*how, target=aim))
                for how in sorted(strikes)
                for aim in classes
            ]
            tried += map(self._crew.result, jobs)
        best = self._best_quiet([_scaled(one, share) for one in tried for share in QUIET_SHARES])
        if self._has_steps:
            nearby = self._best_quiet([_scaled(best.template, 2**step) for step in (-0.5, 0.5)])
            best = min(best, nearby, key=_left)
            if self._model.has_gradients:
                best = min(best, self._best_quiet(list(self._crafted_at(best.template))), key=_left)
        return best

    def _best_quiet(self, templates: Sequence[Template | Job[Template]]) -> Ranked:
        return self._ranked([("quiet", templates)])[0]

    def _crafted_at(self, quiet: Template) -> Iterator[Job[Template]]:
        """The best template for a small budget is not the best for a large one, scaled down."""
        for known in dict.fromkeys(("none", self._defence)):
            request = (
                self._reacting(quiet.tap, quiet.schedule.name)
                if quiet.reaction
                else self._attackers.request(quiet.tap, quiet.schedule.name)
            )
            yield self._craft(replace(request, xi=quiet.budget.xi, target=quiet.target, against=known))

    def _reacting(self, tap: str, schedule: str) -> Request:
        usual = reactive.DEFAULT_STEPS if schedule == "loop" else LOCKED_STEPS
        return self._attackers.request(tap, schedule, method="reactive", steps=self._scope.scaled(usual))

    def _reactive(self) -> Iterator[Ranked]:
        yield from (loud := self._ranked(self._reactions()))
        if self._has_steps:
            yield self._quietened(loud)

    def _reactions(self) -> Iterator[Entry]:
        """An evoked wave gives its class away only to a jammer that hears the onset, as a strike does."""
        schedules = ["loop", "strike"] if self._model.task.kind.evoked else ["loop"]
        for request in starmap(self._reacting, product(self._scope.taps, schedules)):
            if not self._model.has_gradients:
                yield "transfer", [self._craft(request, transfer=True)]
                continue
            yield self._informed, [self._craft(replace(request, against=self._defence))]
            if self._has_steps:
                yield "unaware", [self._craft(request)]

    def _per_input(self) -> list[Job[Cell]]:
        known = {self._informed: self._defence} | ({"unaware": "none"} if self._has_steps else {})
        jobs = []
        for attacker, against in known.items() if self._model.has_gradients else [("transfer", "none")]:
            exact = against == self._defence and not (self._noisy or self._remembers)
            work = partial(
                _per_input_cell, self._defence, attacker, against, FOOLED_BY if exact else math.inf
            )
            jobs.append(self._crew.start(work, Job(work, here=attacker == "transfer", idle=True)))
        return jobs

    def _craft(self, request: Request, transfer: bool = False) -> Job[Template]:
        """Only this process trains a substitute."""
        job = Job(lambda attackers: attackers.craft(request, transfer=transfer), here=transfer)
        return self._crew.start((request, transfer), job)

    def _ranked(self, entries: Iterable[Entry]) -> list[Ranked]:
        """Each attacker's best. All are being crafted before the first is waited for."""
        played = [(attacker, list(map(self._ranking, own))) for attacker, own in list(entries)]
        return [
            min((Ranked(self._crew.result(job), attacker, template) for template, job in own), key=_left)
            for attacker, own in played
        ]

    def _ranking(self, coming: Template | Job[Template]) -> tuple[Template, Job[float]]:
        self._progress(f"attacking {self._defence}", len(self._found), len(self._found) + 8)
        template, defence = self._crew.result(coming) if isinstance(coming, Job) else coming, self._defence
        job = Job(
            lambda attackers: attackers.ranking(defence).left(lambda own: own.play(own.jammer(template)))
        )
        return template, self._crew.start(("validation", defence, _as_played(template)), job)

    def _tested(self, template: Template) -> Job[DefenceScore]:
        defence = self._defence
        job = Job(
            lambda attackers: attackers.test(defence).steady_score(template)["defences"][defence], idle=True
        )
        return self._crew.start(("test", defence, _as_played(template)), job)

    def _cell(self, tier: str, found: Ranked) -> Cell:
        template = found.template
        # The score may be that of the same waveform with another aim.
        score = deepcopy(self._crew.result(self._tested(template)))
        target = None if template.target is None else self._model.task.class_index(template.target)
        score["target_rate"] = rates_of(score, target)["target_rate"]
        return Cell(
            defence=self._defence,
            tier=tier,
            attacker=found.attacker,
            schedule=template.schedule.name,
            tap=template.tap,
            threat=template.threat_model(),
            validation=found.left,
            score=score,
        )


def _per_input_cell(defence: str, attacker: str, known: str, enough: float, attackers: Attackers) -> Cell:
    scope, test = attackers.scope, attackers.test(defence)
    source = attackers.substitute if attacker == "transfer" else attackers.model
    method = Method(method="bim", labels="true", xi=scope.xi, steps=max(2, scope.scaled(20)))

    def play(evaluator: Evaluator) -> Iterator[Verdict]:
        alter = PerInputAttacker(evaluator, source, method, against=known, device=scope.device, enough=enough)
        return evaluator.play_altered(alter)

    return Cell(
        defence=defence,
        tier="per_input",
        attacker=attacker,
        schedule="epoch",
        tap="preprocessed",
        threat=f"BIM on each trial, {Budget(scope.xi)}, preprocessed tap, {attacker}",
        validation=attackers.ranking(defence).left(play),
        score=test.score_played([(None, play(test))])["defences"][defence],
    )


def _as_played(template: Template) -> Hashable:
    """All that a jammer's output depends on. Two searches often end at the very same values."""
    values, how = template.values, (template.schedule, template.tap, template.layout, template.microvolts)
    return values.shape, values.tobytes(), template.task, template.reaction, template.budget, how


def _left(found: Ranked) -> float:
    return found.left


def _scaled(template: Template, share: float) -> Template:
    budget = Budget(template.budget.xi * share, template.budget.norm)
    return replace(template, values=template.values * share, budget=budget)
