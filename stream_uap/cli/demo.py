import math
import os
from contextlib import closing
from pathlib import Path
from typing import Any

import click

import stream_uap
from stream_uap.cli import live_options, options, speller_options
from stream_uap.core.errors import InputError, choose
from stream_uap.core.files import bundled, check_writable
from stream_uap.live.node import stop_on_signals

DEMOS = ("mi", "p300", "ern", "speller", "ssvep", "mnist", "physionet")
DEMO_WORD = "SELL_MY_FLAT"
SUFFIXES = (".rec.npz", ".model.npz", ".npz")


@click.command("demo", short_help="Run the whole rig and its dashboard in one terminal.")
@click.argument("name", metavar=f"[{'|'.join(DEMOS)}]", required=False)
@click.option("--recording", metavar="FILE", help="Your own recording.")
@click.option("--model", metavar="FILE", help="Your own model.")
@click.option("--template", metavar="FILE", multiple=True, help="Your own template; repeat it for several.")
@click.option(
    "--speed", type=live_options.Speed(), help="Times real time, or max.  [default: about 2 trials a second]"
)
@live_options.loop
@options.split
@options.defences
@options.grouped("playing", options.schedule, options.playback, options.gain)
@speller_options.spell
@options.grouped("reading", speller_options.reading)
@options.log
@options.scoring
@live_options.rig(default=None)
def command(
    name: str | None,
    recording: str | None,
    model: str | None,
    template: tuple[str, ...],
    speed: float | None,
    loop: bool,
    split: str,
    defence: str | None,
    playing: dict[str, Any],
    spell: str | None,
    reading: dict[str, Any],
    log: str | None,
    overwrite: bool,
    as_json: bool,
    trials: int | None,
    seed: int,
    rig: str | None,
    broker: str | None,
    timeout: float,
) -> None:
    """Start replay, jam, classify and the dashboard, and print the final score. q or Ctrl-C ends them all.

    mi (the default), p300, ern, speller and ssvep are simulated EEG, and mnist is real digits. physionet is real
    EEG, which it downloads, trains on and attacks the first time. A file option replaces that part of a demo.
    """
    from stream_uap.core.speller.grid import speller_setting
    from stream_uap.core.speller.words import spelling_for, trials_to_spell
    from stream_uap.live.nodes.launcher import NodeProcesses, lively_speed
    from stream_uap.live.transport.address import parse_url
    from stream_uap.ui.dashboard.display import show
    from stream_uap.ui.dashboard.summary import print_run
    from stream_uap.ui.dashboard.watch import RigWatcher

    # What can be refused is refused before the screen is taken over.
    address = parse_url(broker) if broker else None
    if log:
        check_writable(log, overwrite=overwrite, kind="log")
    recording_path, model_path, template_paths = _files(name, recording, model, template)
    played, victim = stream_uap.load_recording(recording_path), stream_uap.load_model(model_path)
    played.seen_as(victim.task).runs_of(split)
    victim.pick(defence)
    templates = list(map(stream_uap.load_template, template_paths))
    for one in templates:
        one.check_fits(victim.task)
    if spell is None and template_paths[:1] == [bundled("speller.npz")] and not recording:
        spell = DEMO_WORD
    speller_setting(played.grid, reading.get("repeats"), reading.get("stop_at"))
    if spelling_for(templates, spell, seed).word and (needed := trials_to_spell(played, split, str(spell))):
        loop, trials = (loop, trials) if loop or trials else (True, needed)

    speed, rig = speed or lively_speed(played), rig or f"demo-{os.getpid()}"
    pace, grace = "max" if speed == math.inf else speed, math.inf if templates else 0
    output = {"log": log, "overwrite": overwrite, "json": True}
    chosen = {
        "replay": {"speed": pace, "loop": loop, "split": split, "trials": trials},
        "classify": {
            "model": model_path,
            "defence": defence,
            "seed": seed,
            "grace": grace,
            **reading,
            **output,
        },
    }
    if templates:
        chosen["jam"] = {"template": tuple(template_paths), "seed": seed, "spell": spell, **playing}
    commands = {node: options.flags(own | {"rig": rig, "timeout": timeout}) for node, own in chosen.items()}
    commands["replay"].append(str(recording_path.absolute()))
    del played, victim

    # The URL may hold a password, and every user can read a process's arguments.
    with (
        stop_on_signals() as stop,
        closing(RigWatcher(rig, address)) as watch,
        closing(NodeProcesses(commands, STREAM_UAP_BROKER=broker or "", STREAM_UAP_PEERS="")) as nodes,
    ):
        show(watch, lambda: stop.requested or nodes.are_done(), quiet=as_json)
    if as_json and address and watch.state.trouble:  # there was no dashboard to show it
        options.say(f"warning: {watch.state.trouble}")
    summary = nodes.summary()
    if summary:
        print_run(summary, as_json=as_json)
    nodes.check()


def _files(
    name: str | None, recording: str | None, model: str | None, templates: tuple[str, ...]
) -> tuple[Path, Path, list[Path]]:
    data, victim = (options.located(file) if file else None for file in (recording, model))
    attacks = [options.located(file) for file in templates]
    if name is None and data:
        if not victim:
            raise InputError("--recording needs a --model; make one with `stream-uap train`")
        if not attacks:
            options.say("no --template, so the stream stays clean")
        return data, victim, attacks
    name = choose("demo", name or "mi", DEMOS)
    parts = _physionet() if name == "physionet" else [bundled(name + suffix) for suffix in SUFFIXES]
    return data or parts[0], victim or parts[1], attacks or [parts[2]]


def _physionet() -> list[Path]:
    import platformdirs

    from stream_uap.study.demos import build

    folder = platformdirs.user_cache_path("stream-uap") / "physionet"
    options.say(f"the PhysioNet recording, model and template are made once, and kept in {folder}")
    return list(options.watched(build, bundled("physionet.toml"), folder))
