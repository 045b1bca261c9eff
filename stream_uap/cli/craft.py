import json
from typing import Any

import click

import stream_uap
from stream_uap.cli import attack_options, options, speller_options
from stream_uap.core.errors import InputError
from stream_uap.ui.text import percent


@click.command("craft")
@click.argument("recording")
@attack_options.models
@click.option("--xi", help="The budget: normalised units, or microvolts as in 2uV.  [default: 0.2]")
@click.option("--delta", type=float, metavar="ASR", help="Stop at this validation ASR or target rate.")
@click.option(
    "--like", metavar="TEMPLATE", help="With --method noise: match this template's power and schedule."
)
@options.together(attack_options.attack, speller_options.crafting, options.out, options.as_json)
def command(
    recording: str,
    models: tuple[str, ...],
    like: str | None,
    out: str | None,
    overwrite: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Craft a universal perturbation against a model."""
    data, victims = options.RECORDING(recording), [options.MODEL(name) for name in models]
    if like and settings["method"] != "noise":
        raise InputError("--like makes power-matched noise; add --method noise")
    path = options.output(out, recording, ".npz", overwrite=overwrite, inputs=(recording, *models))
    if like:
        template = stream_uap.noise_like(options.TEMPLATE(like), seed=settings["seed"])
    else:
        template = options.watched(stream_uap.craft, data, victims, **settings)
    template.save(path, overwrite=overwrite)

    rate, microvolts = template.settings.get("validation_rate"), template.known_microvolts
    if as_json:
        report = {
            "out": str(path),
            "threat": template.threat_model(),
            "simulated": template.simulated,
            "seconds": template.seconds,
            "steps": template.settings.get("steps"),
            "xi": template.budget.xi,
            "xi_microvolts": microvolts and template.budget.xi * microvolts,
            "validation_target_rate" if template.target else "validation_asr": rate,
            "warnings": template.warnings,
        }
        print(json.dumps(report))
        return
    options.tell(f"wrote {path}: {template.threat_model()}")
    if microvolts and template.tap != "raw" and template.budget.norm == "inf":
        options.tell(f"its budget is worth about {template.budget.xi * microvolts:.2g} µV")
    if rate is not None:
        kind = "target rate" if template.target else "ASR"
        noise = percent(template.settings["noise_rate"])
        options.tell(
            f"{kind} while crafting, on {options.validation_data(template.simulated)}: "
            f"{percent(rate)} (matched noise: {noise}), in {template.seconds:.2f} s"
        )
    if template.schedule.spells:
        options.tell(f"it took {template.seconds:.2f} s, and serves any word: give one with --spell")
    names = map(options.quoted, (recording, models[0], path))
    options.say("next: stream-uap evaluate {} --model {} --template {}".format(*names))
