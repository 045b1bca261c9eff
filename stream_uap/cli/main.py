"""The `stream-uap` command: finds the subcommand, and turns failures into one line and an exit code."""

import errno
import gc
import io
import os
import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn

import click

from stream_uap.cli.options import refuse_repeats
from stream_uap.core.errors import InputError, ResultWarning, RunError
from stream_uap.ui.text import plain

COMMANDS = (
    "demo",
    "replay",
    "jam",
    "classify",
    "dashboard",
    "import",
    "train",
    "craft",
    "evaluate",
    "audit",
    "margin",
    "offsets",
    "attack",
    "study",
    "report",
    "thesis",
    "info",
    "download",
    "doctor",
)


class _Commands(click.Group):
    """Each command lives in the module of its name, which imports the heavy libraries only when it runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        return import_module(f"stream_uap.cli.{'import_' if name == 'import' else name}").command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[Any, Any, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            refuse_repeats(command, ctx, rest)
        return name, command, rest


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="stream-uap")
def cli() -> None:
    """Attack and defend EEG brain-computer interfaces, offline and on a live stream.

    Start with `stream-uap demo`.
    """


def _fail(message: str, code: int) -> NoReturn:
    click.echo("error: " + "\n".join(map(plain, message.splitlines())), err=True)
    sys.exit(code)


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"warning: {plain(str(message))}", file=sys.stderr)


def _flush() -> None:
    """Fail now and once, instead of at the interpreter's exit."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def main(args: list[str] | None = None) -> None:
    had_terminal = os.isatty(1)
    # Windows would encode redirected output in a code page that lacks our symbols.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        try:
            _run(args)
        finally:
            _flush()
    except OSError as error:
        if had_terminal and not os.isatty(1):
            return  # closing the terminal is a way to stop, like Ctrl-C
        closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
        if isinstance(error, BrokenPipeError) or closed_on_windows:
            sys.exit(1)
        _fail(f"{error.filename or 'input or output failed'}: {error.strerror or error}", 1)


def console() -> None:
    """`main` as a process of its own.

    torch and SciPy make so many lasting objects that collecting garbage as often as usual, and again at the exit,
    would take a fifth of a short command's time.
    """
    gc.set_threshold(100_000)
    try:
        main()
    finally:
        gc.freeze()


def _run(args: list[str] | None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ResultWarning)
            warnings.showwarning = _show_warning
            cli(args, prog_name="stream-uap", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.UsageError as error:
        _fail(
            f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'stream-uap'} --help`.",
            2,
        )
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except MemoryError:
        _fail("out of memory; close other programs, or use fewer channels or runs", 1)
    except click.Abort:
        sys.exit(130)
