"""The jammer's templates and knobs, and the segments that turning them makes. No sockets."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from stream_uap.core.chunk import Chunk
from stream_uap.core.errors import InputError
from stream_uap.core.jammer import Jammer
from stream_uap.core.schedule import SCHEDULES, Schedule
from stream_uap.core.speller.grid import Grid
from stream_uap.core.speller.words import spelling_for
from stream_uap.core.task import Task
from stream_uap.core.template import Template
from stream_uap.live.transport import wire
from stream_uap.live.transport.messages import SteerJam, merged

REMEMBERED_SEGMENTS = 64


class SteeredJammer:
    """Each template plays on its own schedule, but for what `schedule` and `changes` give `Schedule.changed`."""

    def __init__(
        self,
        templates: Sequence[Template],
        *,
        schedule: str | None = None,
        gain: float = 1.0,
        seed: int = 0,
        spell: str | None = None,
        repeats: int | None = None,
        **changes: float | None,
    ) -> None:
        self._spelling = spelling_for(templates, spell, seed, repeats)
        first = templates[0]
        self._templates, self._seed = templates, seed
        self._schedules = [template.schedule.changed(schedule, **changes) for template in templates]
        for template, own in zip(templates, self._schedules, strict=True):
            if template.tap != first.tap:
                raise InputError(
                    "the templates of one jammer must share a tap, since that sets its stream's unit"
                )
            template.check_fits(first.task, user="the first template")
            _check(template, own)
        self.attack = wire.JammerTap(first.task, first.tap)
        self.knobs = SteerJam(True, gain, self._schedules[0].offset, self._schedules[0].name, 0)
        self.segment = self.position = 0
        self.spared: list[int] = []  # onsets that no strike hits; whoever reports them clears it
        self.threats = {0: self._describe()}

    @property
    def threat(self) -> wire.Threat:
        return self.threats[self.segment]

    def attach(self, stream: Task, grid: Grid | None = None) -> None:
        """Start afresh on a stream, which every template must fit."""
        self._stream, self._grid, self.position = stream, grid, 0
        # The first one's jammer is kept, since `attack` says that its task sets the units.
        for template, schedule in zip(self._templates[::-1], self._schedules[::-1], strict=True):
            self._jammer = Jammer(
                template,
                ch_names=stream.ch_names,
                sfreq=stream.sfreq,
                schedule=schedule,
                seed=self._seed,
                grid=grid,
                spelling=self._spelling,
            )
        self._jammer.steer(*self._settings(self.knobs))

    def push(self, chunk: Chunk) -> Chunk:
        if chunk.start < self.position:  # replay has gone back, for a new classifier
            self.attach(self._stream, self._grid)
        self.position = chunk.stop
        jammed = self._jammer.push(chunk)
        self.spared += self._jammer.spared
        return jammed

    def steer(self, order: SteerJam) -> bool:
        """Obey from the next sample on, wholly or not at all. Gives whether anything changed."""
        if order.strike:
            changed = self.steer(replace(order, strike=None, on=True, schedule="strike"))
            assert self._jammer.strikes
            self._jammer.strikes.ordered = True
            return changed
        knobs, order = self.knobs, replace(order, strike=None)
        if order.schedule == "next":
            order = replace(order, schedule=self._next_schedule())
        if order.template and len(self._templates) == 1:
            raise InputError("there is one template only; repeat --template for more")
        if order.template is not None:
            order = replace(order, template=(index := order.template % len(self._templates)))
            if index != knobs.template:
                own = self._schedules[index]
                knobs = replace(knobs, offset=own.offset, schedule=own.name)
        if (knobs := merged(knobs, order)) == self.knobs:
            return False
        self._jammer.steer(*self._settings(knobs))
        self.knobs, self.segment = knobs, self.segment + 1
        self.threats[self.segment] = self._describe()
        self.threats.pop(self.segment - REMEMBERED_SEGMENTS, None)
        return True

    def _next_schedule(self) -> str:
        if self.knobs.schedule not in SCHEDULES:
            raise InputError("a speller's template has no other schedule")
        names = list(SCHEDULES)
        after = names.index(str(self.knobs.schedule)) + 1
        for name in names[after:] + names[:after]:
            with suppress(InputError):
                self._settings(replace(self.knobs, schedule=name))
                break
        return name

    def _settings(self, knobs: SteerJam) -> tuple[Template, Schedule, float]:
        template = self._templates[knobs.template or 0]
        schedule = self._schedules[knobs.template or 0].changed(knobs.schedule, knobs.offset)
        _check(template, schedule)
        return template, schedule, (knobs.gain or 0.0) if knobs.on else 0.0

    def _describe(self) -> wire.Threat:
        template, schedule, gain = self._settings(self.knobs)
        if not self.knobs.on:
            return wire.Threat("jammer off")
        line = template.threat_model(schedule, gain)
        if len(self._templates) > 1:
            line = f"template {(self.knobs.template or 0) + 1} of {len(self._templates)}: {line}"
        return wire.Threat(line, template.target, self._spelling if schedule.spells else None)


def _check(template: Template, schedule: Schedule) -> None:
    if schedule.name == "epoch":
        raise InputError(
            "the schedule epoch changes trials after they are cut, which no live jammer can do; "
            "use --schedule locked"
        )
    template.check_schedule(schedule)
