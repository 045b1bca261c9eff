"""Options of the live commands, and the setting in which a node runs."""

import math
import os
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import click

from stream_uap.cli import options
from stream_uap.core.errors import InputError
from stream_uap.live.node import MAX_SPEED, MIN_SPEED, Node, Phase, check_rig, stop_on_signals

if TYPE_CHECKING:
    from stream_uap.core.task import Task
    from stream_uap.live.transport.messages import NodeName
    from stream_uap.live.transport.mqtt import BrokerLink


class Speed(click.ParamType):
    """A multiple of real time; "max" is infinite."""

    name = "speed"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip().casefold()
        if text == "max":
            return math.inf
        speed = math.nan
        with suppress(ValueError):
            speed = float(text.removesuffix("x"))
        if not MIN_SPEED <= speed <= MAX_SPEED:
            self.fail(f"expected max or a number from {MIN_SPEED} to {MAX_SPEED}, got {value!r}.", param, ctx)
        return speed


_timeout = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=math.inf,
    metavar="SECONDS",
    help="Give up after waiting this long for another node or the source.  [default: never]",
)


def rig(default: str | None = "default", *, timeout: bool = True) -> Any:
    chosen = [
        click.option(
            "--rig",
            metavar="NAME",
            default=default,
            show_default=True if default else "one of its own",
            callback=lambda ctx, param, name: name if name is None else check_rig(name),
            help="Nodes with the same name work together.",
        ),
        click.option(
            "--broker",
            metavar="URL",
            envvar="STREAM_UAP_BROKER",
            help="mqtt://HOST:PORT, or mqtts:// for TLS.  [default: the dashboard's embedded one]",
        ),
    ]
    return options.together(*chosen, _timeout) if timeout else options.together(*chosen)


loop = click.option("--loop", is_flag=True, help="Start again at the end, until stopped.")
peers = click.option(
    "--peers",
    metavar="HOST,HOST",
    envvar="STREAM_UAP_PEERS",
    help="The rig's other hosts. This opens its streams to the network.",
)
node = options.grouped("rig", rig(), peers)
source = options.grouped(
    "source",
    click.option(
        "--source", metavar="NAME", help="Read this LSL stream, by name or id, instead of a replay."
    ),
    click.option("--markers", metavar="NAME", help="Its marker stream or trigger channel, or none."),
    click.option(
        "--events", metavar="CODE=CLASS,...", help="Its markers that are trials.  [default: class names]"
    ),
    click.option(
        "--hop",
        type=click.FloatRange(0, 3600, min_open=True),
        metavar="SECONDS",
        help="Slide a window by this, without markers.  [default: a window]",
    ),
    click.option("--unit", metavar="V|mV|uV", help="Its unit, if it does not say or is wrong."),
    click.option("--names", metavar="A,B", help="Its channels in order, if it does not name them."),
    click.option("--grid", metavar="6x6", help="Its trials are flashes of this speller, as in `import`."),
    click.option(
        "--codes", metavar="NAME", help="Its marker stream or channel with each flash's row or column."
    ),
)


def sourced(
    node: Node, task: "Task", chosen: dict[str, Any], repeats: int | None, *, needs_channels: bool = True
) -> AbstractContextManager[Node]:
    """The node as it is, or fed by the --source among the `chosen` options."""
    if "source" not in chosen:
        if chosen:
            raise InputError(f"--{next(iter(chosen))} describes a --source; name that too")
        return nullcontext(node)
    if "grid" in chosen or "codes" in chosen:
        if not (chosen.get("grid") and chosen.get("codes") and repeats):
            raise InputError(
                "a speller needs --grid, --codes for the stream or channel with each flash's row or column, "
                "and --repeats for the rounds of a character"
            )
        chosen = chosen | {"repeats": repeats}
    markers = chosen.get("markers", "").casefold()
    slides = "hop" in chosen or markers == "none"
    if slides and (chosen.get("events") or "codes" in chosen or markers not in ("", "none")):
        raise InputError(
            "sliding windows take the place of markers; leave out --hop, or --markers, --events and --codes"
        )
    from stream_uap.live.headset.relay import attached
    from stream_uap.live.headset.streams import SourceOptions

    return attached(node, SourceOptions(**chosen), task, needs_channels=needs_channels)


@contextmanager
def running(
    name: "NodeName", rig: str, timeout: float, broker: str | None = None, peers: str | None = None
) -> Iterator[tuple[Node, "BrokerLink"]]:
    """A node that stops cleanly on a signal, and whose words reach both its terminal and the dashboards."""
    # Before NumPy loads: a chunk is too small to share out, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with stop_on_signals() as stop:
        from msgspec.structs import replace

        from stream_uap.live.children import follow_parent
        from stream_uap.live.transport.address import parse_url
        from stream_uap.live.transport.loopback import peer_addresses
        from stream_uap.live.transport.messages import Status
        from stream_uap.live.transport.mqtt import BrokerLink

        def tell(text: str) -> None:
            with suppress(OSError):  # the terminal may have been closed
                options.say(f"{name}: {text}")

        def complain(problem: str) -> None:
            tell(f"{problem}; going on without dashboards until that is mended")

        follow_parent(stop)
        hosts, orders = peer_addresses(peers), deque[Any](maxlen=64)
        status = Status(name, "starting", "starting")
        address = parse_url(broker) if broker else None
        with closing(BrokerLink(rig, address, orders.append, f"steer/{name}", complain)) as link:

            def post(**changes: Any) -> None:
                nonlocal status
                link.post(status := replace(status, **changes))

            def publish(text: str, phase: Phase) -> None:
                ended = phase in ("failed", "finished")
                post(text=text[:2000], phase=phase, trouble=phase == "troubled", ended=ended)

            def report(text: str, phase: Phase) -> None:
                publish(text, phase)
                tell(text)

            post()
            try:
                yield Node(rig, report, lambda knobs: post(knobs=knobs), timeout, hosts, stop, orders), link
            except Exception as error:
                publish(f"failed: {error}", "failed")
                raise
            publish("finished", "finished")
