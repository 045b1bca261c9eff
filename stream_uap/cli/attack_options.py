"""The options that describe an attacker."""

import click

from stream_uap.cli import options

models = click.option(
    "--model",
    "models",
    multiple=True,
    required=True,
    metavar="FILE",
    help="The victim; repeat it to attack several at once.",
)
attack = options.together(
    click.option(
        "--method",
        help="tlm (default), deepfool, noise, square, reactive, query, reject, or your own as MODULE:NAME.",
    ),
    click.option("--norm", help="The budget's norm: inf (default) or l2."),
    click.option("--target", metavar="CLASS", help="Push every trial into this class."),
    click.option("--against", metavar="DEFENCE", help="Craft with full knowledge of this defence."),
    options.schedule,
    options.playback,
    click.option("--tap", help="preprocessed (default) or raw."),
    click.option("--latency", type=float, metavar="SECONDS", help="Of a reactive jammer.  [default: 0.04]"),
    click.option("--size", metavar="CHANNELSxSAMPLES", help="A mini template, such as 22x64."),
    click.option("--channel-invariant", is_flag=True, help="One waveform for all channels."),
    click.option("--channels", metavar="A,B", help="Use these channels only."),
    click.option(
        "--pattern", help="One source, whose spatial pattern is learnt, even, or weights such as 1,-0.5."
    ),
    click.option("--band", type=options.Numbers(2), metavar="LOW,HIGH", help="Use these frequencies only."),
    click.option("--labels", help="What an untargeted attack pushes away from: predicted (default) or true."),
    click.option(
        "--try-classes/--no-try-classes",
        default=True,
        help="Also try each class as an untargeted attack's goal.",
    ),
    click.option("--penalty", help="none (default), l1, l2, or MODULE:FUNCTION of (trials, values)."),
    click.option(
        "--alpha", type=float, help="The penalty's weight.  [default: 10 for l1, 100 for l2, else 1]"
    ),
    click.option(
        "--steps", type=int, help="The most steps.  [default: 500; for reactive 240; for deepfool 10 passes]"
    ),
    click.option(
        "--queries", type=int, help="Trials that the method query may have decided.  [default: 20000]"
    ),
    click.option("--batch", type=int, help="Trials in a step.  [default: 32]"),
    click.option("--trials", type=int, metavar="N", help="Craft on N of the training trials."),
    options.seed,
    options.device,
)
