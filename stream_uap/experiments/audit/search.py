"""The attackers that meet one defence. What each does next depends on validation data alone."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product, starmap
from typing import NamedTuple

from stream_uap.attacks.reactive import search as reactive
from stream_uap.attacks.request import QUERY_RANGE, Request
from stream_uap.core.lane import Verdict
from stream_uap.core.model import Model
from stream_uap.core.progress import Progress
from stream_uap.core.schedule import STRIKES
from stream_uap.core.template import Budget, Template
from stream_uap.defences.restore import restore
from stream_uap.experiments.audit.attackers import Attackers
from stream_uap.experiments.audit.findings import Cell
from stream_uap.experiments.audit.ranking import Ranking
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


def cells_of(attackers: Attackers, defences: Iterable[str], progress: Progress) -> list[Cell]:
    with one_thread():
        return [cell for defence in defences for cell in DefenceSearch(attackers, defence, progress).cells()]


class DefenceSearch:
    def __init__(self, attackers: Attackers, defence: str, progress: Progress) -> None:
        self._attackers, self._defence, self._progress = attackers, defence, progress
        self._model, self._scope = model, scope = attackers.model, attackers.scope
        self._ranking = Ranking(attackers.recording, model, defence, scope.seed, scope.trials)
        self._test = Evaluator(
            attackers.recording, model, defences=[defence], trials=scope.trials, seed=scope.seed
        )
        victim = restore(model, defence)
        self._remembers, self._has_steps = victim.streams, not victim.bare
        self._noisy = any(step.random for step in victim.steps)
        self._informed = "unaware" if defence == "none" else "aware"
        self._found: list[Ranked] = []

    def cells(self) -> list[Cell]:
        tiers = {"template": self._templates, "reactive": self._reactive}
        cells = []
        for tier in filter(tiers.__contains__, self._scope.tiers):
            self._found = []
            tiers[tier]()
            cells += [self._tested(tier, found) for found in self._found]
        return cells + (self._per_input() if "per_input" in self._scope.tiers else [])

    def _templates(self) -> None:
        attackers, scope = self._attackers, self._scope
        leading = [name for name in LEADING if name in scope.schedules] or scope.schedules[:1]
        for tap in scope.taps:
            for schedule in leading:
                self._lead(attackers.request(tap, schedule))
        best = min(self._found, key=_left).template
        request = attackers.request(best.tap, best.schedule.name)
        self._try("noise", [noise_like(best, seed=scope.seed)])
        if self._model.has_gradients:
            self._try("transfer", [attackers.craft(request, transfer=True)])
            self._try("query", [attackers.craft(self._query(request, QUERIES))])
        self._quieten()
        if self._model.has_gradients and "raw" in scope.taps and "loop" in scope.schedules:
            physical = attackers.request(
                "raw", "loop", against=self._defence, steps=max(1, scope.steps // 4), **ONE_COIL
            )
            self._try("physical", [attackers.craft(physical)])
        for tap in scope.taps if self._remembers else [best.tap]:
            for request in self._other_timings(tap, leading):
                if self._model.has_gradients:
                    self._try(self._informed, [attackers.craft(replace(request, against=self._defence))])
                else:
                    self._try("transfer", [attackers.craft(request, transfer=True)])
        for name, template in scope.templates.items():
            if template.schedule.spells:
                continue
            strike = template.schedule.changed(
                "strike", every=attackers.request(template.tap, "strike").every
            )
            for timing in dict.fromkeys((template.schedule, strike)):
                if timing.name != "epoch":
                    self._try(name, [replace(template, schedule=timing)])

    def _lead(self, request: Request) -> None:
        attackers, classes = self._attackers, self._model.task.classes
        if not self._model.has_gradients:
            self._try("transfer", [attackers.craft(request, transfer=True)])
            self._try("query", [attackers.craft(self._query(request, BLACK_BOX_QUERIES))])
            return
        # An untargeted search drops a class early if it starts slowly, so a strike also pushes each to the end.
        aims = [None, *classes] if request.schedule in STRIKES and len(classes) <= MOST_TARGETS else [None]
        if self._defence != "none":
            self._try("unaware", (attackers.craft(replace(request, target=aim)) for aim in aims))
        # Each is a cell, since a classifier's bias moves between runs, and with it the class that is best to push.
        for aim in aims:
            self._try(self._informed, [attackers.craft(replace(request, target=aim, against=self._defence))])
        controls = [name for name in self._model.task.kind.controls if name not in self._scope.attacks]
        for attack in (*controls, *self._scope.attacks):
            own = replace(request, method=attack, against=self._defence)
            self._try(own.name, [attackers.craft(own)])

    def _query(self, request: Request, queries: int) -> Request:
        queries = max(QUERY_RANGE[0], min(QUERY_RANGE[1], round(queries * self._scope.effort)))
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

    def _quieten(self) -> None:
        """A gate or a detector may let a quieter attack through, so each attack so far is tried with less budget."""
        loud = [found for found in self._found if found.attacker != "noise"]
        tried = [found.template for found in (loud if self._has_steps else [min(loud, key=_left)])]
        classes = self._model.task.classes
        if self._has_steps and self._model.has_gradients and len(classes) <= MOST_TARGETS:
            # Which class is best to push at full budget says little where the full budget is stopped.
            strikes = {
                (one.tap, one.schedule.name) for one in tried if one.schedule.isolated and not one.reaction
            }
            requests = (
                self._attackers.request(*how, target=aim, against="none")
                for how in sorted(strikes)
                for aim in classes
            )
            tried = list(dict.fromkeys([*tried, *map(self._attackers.craft, requests)]))
        best = self._best("quiet", (_scaled(one, share) for one in tried for share in QUIET_SHARES))
        if self._has_steps:
            best = min(
                best,
                self._best("quiet", (_scaled(best.template, 2**step) for step in (-0.5, 0.5))),
                key=_left,
            )
            if self._model.has_gradients:
                best = min(best, self._best("quiet", self._crafted_at(best.template)), key=_left)
        self._found.append(best)

    def _crafted_at(self, quiet: Template) -> Iterator[Template]:
        """The best template for a small budget is not the best for a large one, scaled down."""
        for known in dict.fromkeys(("none", self._defence)):
            request = (
                self._reacting(quiet.tap, quiet.schedule.name)
                if quiet.reaction
                else self._attackers.request(quiet.tap, quiet.schedule.name)
            )
            yield self._attackers.craft(
                replace(request, xi=quiet.budget.xi, target=quiet.target, against=known)
            )

    def _reacting(self, tap: str, schedule: str) -> Request:
        usual = reactive.DEFAULT_STEPS if schedule == "loop" else LOCKED_STEPS
        steps = max(1, round(usual * self._scope.effort))
        return self._attackers.request(tap, schedule, method="reactive", steps=steps)

    def _reactive(self) -> None:
        """An evoked wave gives its class away only to a jammer that hears the onset, as a strike does."""
        craft, schedules = (
            self._attackers.craft,
            ["loop", "strike"] if self._model.task.kind.evoked else ["loop"],
        )
        for request in starmap(self._reacting, product(self._scope.taps, schedules)):
            if not self._model.has_gradients:
                self._try("transfer", [craft(request, transfer=True)])
                continue
            self._try(self._informed, [craft(replace(request, against=self._defence))])
            if self._has_steps:
                self._try("unaware", [craft(request)])
        if self._has_steps:
            self._quieten()

    def _per_input(self) -> list[Cell]:
        scope, model = self._scope, self._model
        method = Method(method="bim", labels="true", xi=scope.xi, steps=max(2, round(20 * scope.effort)))
        sources = {self._informed: (model, self._defence)}
        if self._has_steps:
            sources["unaware"] = (model, "none")
        if not model.has_gradients:
            sources = {"transfer": (self._attackers.substitute, "none")}
        cells = []
        for attacker, (source, known) in sources.items():
            exact = known == self._defence and not (self._noisy or self._remembers)
            play = partial(_each_trial, source, method, known, scope.device, FOOLED_BY if exact else math.inf)
            threat = f"BIM on each trial, {Budget(scope.xi)}, preprocessed tap, {attacker}"
            cells.append(
                Cell(
                    defence=self._defence,
                    tier="per_input",
                    attacker=attacker,
                    schedule="epoch",
                    tap="preprocessed",
                    threat=threat,
                    validation=self._ranking.left(play),
                    score=self._test.score_played([(None, play(self._test))])["defences"][self._defence],
                )
            )
        return cells

    def _try(self, attacker: str, templates: Iterable[Template]) -> None:
        self._found.append(self._best(attacker, templates))

    def _best(self, attacker: str, templates: Iterable[Template]) -> Ranked:
        def found(template: Template) -> Ranked:
            self._progress(f"attacking {self._defence}", len(self._found), len(self._found) + 8)
            return Ranked(self._ranking.left(lambda own: own.play(own.jammer(template))), attacker, template)

        return min(map(found, templates), key=_left)

    def _tested(self, tier: str, found: Ranked) -> Cell:
        template = found.template
        return Cell(
            defence=self._defence,
            tier=tier,
            attacker=found.attacker,
            schedule=template.schedule.name,
            tap=template.tap,
            threat=template.threat_model(),
            validation=found.left,
            score=self._test.steady_score(template)["defences"][self._defence],
        )


def _each_trial(
    source: Model, method: Method, known: str, device: str, enough: float, evaluator: Evaluator
) -> Iterator[Verdict]:
    attacker = PerInputAttacker(evaluator, source, method, against=known, device=device, enough=enough)
    return evaluator.play_altered(attacker)


def _left(found: Ranked) -> float:
    return found.left


def _scaled(template: Template, share: float) -> Template:
    budget = Budget(template.budget.xi * share, template.budget.norm)
    return replace(template, values=template.values * share, budget=budget)
