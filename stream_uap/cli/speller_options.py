"""The options that belong to a speller."""

import click

from stream_uap.cli import options

importing = options.together(
    click.option(
        "--grid", metavar="6x6", help="The trials are flashes of this speller; or its rows, as ABC/DEF."
    ),
    click.option(
        "--codes", metavar="NAME", help="What holds the flashes' rows and columns.  [default: assign them]"
    ),
    click.option("--repeats", type=int, metavar="N", help="Rounds in a character.  [default: up to a pause]"),
)
repeats = click.option(
    "--repeats", type=click.IntRange(1), metavar="N", help="Read a speller's character after N rounds."
)
crafting = options.together(
    click.option("--speller", is_flag=True, help="Hear the codes, and make a speller type any word."),
    click.option("--aim", help="With --speller: hijack, hide, deny or cancel.  [default: the best hijacker]"),
    click.option(
        "--decoys", type=int, metavar="N", help="With --speller: other rows and columns to push too."
    ),
    repeats,
)
spell = click.option(
    "--spell", metavar="WORD", help="What a speller is made to type.  [default: every character in turn]"
)
reading = options.together(
    repeats,
    click.option(
        "--stop-at",
        type=float,
        metavar="P",
        help="Type a character once it is this probable, or else refuse it.",
    ),
)
