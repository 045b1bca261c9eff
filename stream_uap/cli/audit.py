import json
from typing import Any

import click

import stream_uap
from stream_uap.cli import options
from stream_uap.core.files import written_whole


@click.command("audit", short_help="Find the worst attack on each defence.")
@click.argument("recording")
@click.option("--model", required=True, metavar="FILE", help="The victim, with its defences.")
@options.defences
@click.option("--xi", help="The attackers' budget, such as 0.1 or 2uV.  [default: 0.2; images 0.3]")
@click.option(
    "--schedule", "schedules", metavar="A,B", help="The schedules to try.  [default: all live ones]"
)
@click.option("--tap", help="preprocessed or raw.  [default: both]")
@click.option("--tier", "tiers", metavar="A,B", help="Of template, reactive and per-input.  [default: all]")
@click.option(
    "--attack", "attacks", multiple=True, metavar="MODULE:NAME", help="Also your own attack; repeatable."
)
@click.option(
    "--template", "templates", multiple=True, metavar="FILE", help="Also this template or .npy; repeatable."
)
@click.option(
    "--steps", type=int, help="For each template; the others' effort grows with it.  [default: 120]"
)
@click.option("--workers", type=click.IntRange(0, 1024), help="Further processes.  [default: as cores allow]")
@click.option("--out", metavar="FILE", help="Also write the JSON object here, for `report`.")
@options.together(options.overwrite, options.device, options.scoring)
def command(
    recording: str,
    model: str,
    out: str | None,
    overwrite: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Attack every defence in every way, and give the worst case of each."""
    from stream_uap.ui.audit import print_audit

    data, victim = options.RECORDING(recording), options.MODEL(model)
    inputs = (recording, model, *settings["templates"])
    path = out and options.output(out, recording, "", overwrite=overwrite, inputs=inputs)
    found: Any = options.watched(stream_uap.audit, data, victim, **settings)
    try:
        if as_json:
            print(json.dumps(found))
        else:
            print_audit(found)
    finally:  # a closed pipe must not cost the result
        if path:
            with written_whole(path, overwrite=overwrite) as file:
                file.write(json.dumps(found).encode())
