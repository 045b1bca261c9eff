import json
from typing import Any

import click

from stream_uap.cli import attack_options, options


@click.command("margin")
@click.argument("recording")
@attack_options.models
@click.option(
    "--broken-at",
    type=float,
    metavar="ACCURACY",
    help="The balanced accuracy that counts as broken.  [default: chance + 0.05]",
)
@click.option("--most", metavar="XI", help="The largest budget to try, such as 0.5 or 5uV.  [default: 1]")
@options.together(attack_options.attack, options.as_json)
def command(recording: str, models: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Find the smallest budget that breaks a model."""
    from stream_uap.core.model import load_model
    from stream_uap.core.recording import load_recording
    from stream_uap.ui.progress import progress_bars
    from stream_uap.ui.score import print_summary

    data, victims = (
        load_recording(options.located(recording)),
        [load_model(options.located(name)) for name in models],
    )

    from stream_uap.experiments.margin import margin

    with progress_bars() as progress:
        found = margin(data, victims, progress=progress, **attack_options.given(settings))
    if as_json:
        print(json.dumps(found))
        return
    goal = f"validation balanced accuracy to {found['broken_at']:.0%}"
    if found["xi"] is None:
        options.tell(
            f"no budget up to {found['tried'][-1][0]:.3g} takes {goal}. At that budget, on the test split:"
        )
    else:
        microvolts = f" (about {found['xi_microvolts']:.2g} µV)" if found["xi_microvolts"] else ""
        options.tell(
            f"safety margin: a budget of {found['xi']:.3g}{microvolts} takes {goal}. On the test split:"
        )
    print_summary(found["test"], as_json=False)
