import json
from typing import Any

import click

import stream_uap
from stream_uap.cli import attack_options, options


@click.command("margin")
@options.recording
@attack_options.models
@click.option(
    "--broken-at",
    type=float,
    metavar="ACCURACY",
    help="The balanced accuracy that counts as broken.  [default: chance + 0.05]",
)
@click.option("--most", metavar="XI", help="The largest budget to try, such as 0.5 or 5uV.  [default: 1]")
@options.together(attack_options.attack, options.as_json)
def command(models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Find the smallest budget that breaks a model."""
    from stream_uap.ui.score import print_summary

    victims = [options.MODEL(name) for name in models]
    found = options.watched(stream_uap.margin, model=victims, **settings)
    if as_json:
        print(json.dumps(found))
        return
    options.tell(found.verdict)
    print_summary(found["test"], as_json=False)
