import json
from typing import Any

import click

from stream_uap.cli import data_options, options


@click.command("info", short_help="Say what a file holds, or list the bundled files.")
@click.argument("file", required=False)
@click.option("--triggers", metavar="NAME", help=data_options.TRIGGERS)
@click.option("--labels", metavar="NAME", help=data_options.LABELS)
@data_options.onsets
@data_options.hints
@options.as_json
def command(file: str | None, as_json: bool, **hints: Any) -> None:
    """Say what FILE holds: a recording, a model, a template, or anything that `import` reads.

    Without FILE, list the bundled files.
    """
    from stream_uap.data.describe import bundle, describe
    from stream_uap.data.readers.source import Hints
    from stream_uap.ui.info import headline, print_facts, print_listing

    facts: dict[str, Any] = describe(options.located(file), Hints(**hints)) if file else {"files": bundle()}
    if as_json:
        print(json.dumps(facts))
    elif not file:
        print_listing([(one["file"], headline(one)) for one in facts["files"]])
        options.say("These work by name in any command; `stream-uap info NAME` says more.")
    else:
        print_facts(facts)
        if "events" in facts.get("suggested", ()):
            options.say(f"next: {data_options.import_command((file,), facts, hints)}")
