"""Options that several commands share, and the file arguments behind them."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

import stream_uap
from stream_uap.core.errors import InputError
from stream_uap.core.files import bundled, check_writable, find, holds_other_than
from stream_uap.ui.text import plain

Command = TypeVar("Command", bound=Callable[..., Any])
Result = TypeVar("Result")
KINDS = {".rec.npz": "recording", ".model.npz": "model", ".npz": "template", "": "audit"}  # by default suffix


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def grouped(name: str, *options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Options of which the command gets those that are `given`, as one dict of this name."""
    keys = [str(option.name) for option in click.command()(together(*options)(lambda: None)).params]

    def apply(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def gathered(**values: Any) -> None:
            group = given({key: values.pop(key) for key in keys})
            command(**values, **{name: group})

        return together(*options)(gathered)

    return apply


def given(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user set, so that the library's defaults are the only ones."""
    return {name: value for name, value in settings.items() if value is not None}


def watched(work: Callable[..., Result], *args: Any, **settings: Any) -> Result:
    """Call it with the settings that are `given`, and show its progress."""
    from stream_uap.ui.progress import progress_bars

    with progress_bars() as progress:
        return work(*args, progress=progress, **given(settings))


def say(text: str) -> None:
    """Tell the person at the terminal; stdout is kept for results."""
    click.echo(plain(text), err=True)


def tell(text: str) -> None:
    """Print a result."""
    click.echo(plain(text))


def validation_data(simulated: bool) -> str:
    return "simulated validation data" if simulated else "validation data"


def quoted(name: object) -> str:
    """A file name as it must be typed in a suggested command."""
    return shlex.quote(str(name))


def flags(chosen: Mapping[str, Any]) -> list[str]:
    """Options as they are typed. A tuple of floats is one value, and any other tuple repeats its option."""
    words = []
    for name, value in chosen.items():
        flag = f"--{name.replace('_', '-')}"
        several = isinstance(value, tuple) and not any(isinstance(part, float) for part in value)
        for one in value if several else [value]:
            if one is True:
                words.append(flag)
            elif one is not None and one is not False:
                words += [flag, ",".join(f"{part:g}" for part in one) if isinstance(one, tuple) else str(one)]
    return words


def located(name: str) -> Path:
    """Find an input. Where a bare name is also a bundled file's, say which one it turned out to be."""
    path = find(name)
    if name == path.name and bundled(name).is_file():
        say(f"using {name} from {'this folder' if path == Path(name) else 'the bundle'}")
    return path


def output(out: str | None, source: str, suffix: str, *, overwrite: bool, inputs: Iterable[str] = ()) -> Path:
    """The file to write, checked before the work starts. By default it is named after `source`."""
    stem = Path(source).name.removesuffix(".gz").removesuffix(".npz").removesuffix(".rec")
    stem = stem if source.endswith(".npz") else Path(stem).stem
    kind, path = KINDS[suffix], Path(out or stem + suffix).expanduser()
    if not out and holds_other_than(kind, path):  # such as the raw arrays that the recording came from
        path = Path(f"{stem}.{kind}.npz")
    if any(path.resolve() == Path(name).resolve() for name in inputs):
        raise InputError(f"{path} is also an input; name another file with --out")
    return check_writable(path, overwrite=overwrite, kind=kind)


def refuse_repeats(command: click.Command, ctx: click.Context, args: list[str]) -> None:
    """Click lets the last of two different values win, and nobody would learn that the first was ignored."""
    single = [
        one for one in command.params if isinstance(one, click.Option) and not (one.multiple or one.is_flag)
    ]
    collecting = click.Command(None, params=[click.Option(one.opts, multiple=True) for one in single])
    lenient = click.Context(collecting, ctx, ignore_unknown_options=True)
    with suppress(click.UsageError):  # parsing proper will say it better
        given = collecting.make_parser(lenient).parse_args(list(args))[0]
        for option in collecting.params:
            if len(values := dict.fromkeys(given.get(option.name or "", ()))) > 1:
                raise InputError(f"{option.opts[0]} takes one value, but is given {' and '.join(values)}")


class Numbers(click.ParamType):
    """Numbers with commas between them."""

    name = "numbers"

    def __init__(self, count: int | None = None) -> None:
        self.count = count

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[float, ...]:
        numbers = tuple(click.FLOAT.convert(part, param, ctx) for part in value.split(","))
        if self.count not in (None, len(numbers)):
            self.fail(f"expected {self.count} numbers with a comma between them, got {value!r}.", param, ctx)
        return numbers


class InputFile(click.ParamType):
    """A file, opened if its kind is known. That comes before torch loads, so a wrong one is refused at once."""

    name = "file"

    def __init__(self, kind: str | None = None) -> None:
        self.kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return getattr(stream_uap, f"load_{self.kind}")(located(value)) if self.kind else located(value)


RECORDING, MODEL, TEMPLATE = InputFile("recording"), InputFile("model"), InputFile("template")

recording = click.argument("recording", type=RECORDING)
victim = click.option("--model", type=MODEL, required=True, help="The victim.")
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seed of all that is random."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
overwrite = click.option("--overwrite", "--force", is_flag=True, help="Replace an output that exists.")
out = together(
    click.option("--out", metavar="FILE", help="Where to write.  [default: named after the input]"), overwrite
)
log = together(
    click.option("--log", metavar="FILE", help="Write every decision to this JSON-lines file."), overwrite
)
trials = click.option("--trials", type=click.IntRange(1), metavar="N", help="Stop after N trials.")
scoring = together(as_json, trials, seed)
device = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
split = click.option("--split", default="test", show_default=True, help="train, validation, test or all.")
defences = click.option(
    "--defence", metavar="A,B", help="Defences to run side by side.  [default: all in the model]"
)
schedule = together(
    click.option(
        "--schedule",
        help="Blind: loop, bursts, flip, drift, rotate, blind-strike. On onsets: locked, inside, strike, epoch.",
    ),
    click.option("--offset", type=float, metavar="SECONDS", help="Delay of every copy."),
    click.option(
        "--every",
        type=float,
        metavar="SECONDS",
        help="The slot of bursts or strikes.  [default: 1.5 templates; 40]",
    ),
)
playback = together(
    click.option(
        "--gain-error", type=float, metavar="SHARE", help="Each channel's gain is low by up to this."
    ),
    click.option(
        "--clock-error", type=float, metavar="SHARE", help="The jammer's clock is off by up to this."
    ),
    click.option("--missing", type=float, metavar="SHARE", help="This share of the channels gets nothing."),
)
gain = click.option(
    "--gain", type=float, default=1.0, help="Multiply the template; over 1 can exceed its budget."
)
