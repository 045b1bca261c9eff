"""The node that relays the clean stream with a template added."""

import time
from contextlib import ExitStack, closing, suppress

import msgspec
import numpy as np

from stream_uap.core.errors import InputError
from stream_uap.core.jammer import Jammer
from stream_uap.core.schedule import Schedule
from stream_uap.core.template import Template
from stream_uap.live import lsl, wire
from stream_uap.live.node import BLOCK_SECONDS, Node, Stopped


def jam(
    node: Node, template: Template, *, schedule: Schedule | None = None, gain: float = 1.0, seed: int = 0
) -> None:
    """Relay until the clean stream ends."""
    schedule = schedule or template.schedule
    if schedule.name == "epoch":
        raise InputError(
            "the schedule epoch changes trials after they are cut, which no live jammer can do; "
            "use --schedule locked"
        )
    schedule.check(template.width, template.task)
    directory = lsl.Directory(node.rig)
    with ExitStack() as outlets, suppress(Stopped, lsl.Gone):
        source = node.wait("`stream-uap replay`", lambda: directory.connect("clean"))
        header = source.header()
        jammer = Jammer(
            template,
            ch_names=header.task.ch_names,
            sfreq=header.task.sfreq,
            schedule=schedule,
            gain=gain,
            seed=seed,
        )
        threat = template.threat_model(schedule, gain)
        attack = wire.Attack(template.task, template.tap, threat, template.target)
        outlet = directory.publish("jammed", msgspec.structs.replace(header, attack=attack))
        outlets.enter_context(closing(outlet))

        # Reading the clean stream starts the replay, so that waits until the jammed one has a reader too.
        node.wait(
            f"`stream-uap classify`, or any other reader of {outlet.name}",
            directory.as_long_as(source, outlet.is_read),
        )
        source.open()
        outlets.enter_context(closing(directory.publish("jamming")))
        directory.close()
        node.say(f"jamming: {threat}")
        _relay(node, source, jammer, outlet, list(range(len(header.task.classes) + 1)))
    node.say("stopped" if node.stop.requested else "the clean stream has ended")


def _relay(node: Node, source: lsl.Inlet, jammer: Jammer, outlet: lsl.Outlet, labels: list[int]) -> None:
    heard = time.monotonic()
    while not node.stop.requested:
        rows, stamps = source.pull(BLOCK_SECONDS)
        if not len(rows):
            node.check_patience("samples from `stream-uap replay`", time.monotonic() - heard)
            continue
        jammed = [jammer.push(chunk).data for chunk in wire.decode(rows, labels)]
        rows[:, : wire.STIM] = jammed[0] if len(jammed) == 1 else np.concatenate(jammed)
        outlet.push(rows, stamps[-1])
        heard = time.monotonic()
