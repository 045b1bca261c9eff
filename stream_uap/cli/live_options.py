"""Options of the live commands, and the setting in which a node runs."""

import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from stream_uap.cli import options
from stream_uap.live.node import Node, check_rig, stop_on_signals

if TYPE_CHECKING:
    from stream_uap.live.messages import NodeName
    from stream_uap.live.mqtt import Link

MIN_SPEED, MAX_SPEED = 0.01, 100_000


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


def rig(default: str | None = "default") -> Any:
    return options.together(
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
            help="mqtt://HOST:PORT.  [default: the dashboard's embedded one]",
        ),
        click.option(
            "--timeout",
            type=click.FloatRange(0, min_open=True),
            default=math.inf,
            metavar="SECONDS",
            help="Give up after waiting this long for another node.  [default: never]",
        ),
    )


loop = click.option("--loop", is_flag=True, help="Start again at the end, until stopped.")


@contextmanager
def running(name: "NodeName", rig: str, broker: str | None, timeout: float) -> Iterator[tuple[Node, "Link"]]:
    """A node that stops cleanly on a signal, and whose words reach both its terminal and the dashboards."""
    # Before NumPy loads: a chunk is too small to share out, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with stop_on_signals() as stop:
        from stream_uap.live.address import parse_url
        from stream_uap.live.children import follow_parent
        from stream_uap.live.messages import Status
        from stream_uap.live.mqtt import Link

        follow_parent(stop)
        with closing(Link(rig, parse_url(broker) if broker else None)) as link:

            def say(text: str) -> None:
                link.post(Status(name, text))
                with suppress(OSError):  # the terminal may have been closed
                    options.say(f"{name}: {text}")

            link.post(Status(name, "starting"))
            last_words = "finished"
            try:
                yield Node(rig, say, timeout, stop), link
            except Exception as error:
                last_words = f"failed: {error}"
                raise
            finally:
                if broker and not link.connected and link.refusals:
                    say("the broker did not answer, so no dashboard saw the end; check --broker")
                link.post(Status(name, last_words, ended=True))
