"""Each number that `--help` or a page gives as a default is the one that the code uses."""

import inspect
import re
from pathlib import Path

import click
import pytest

from stream_uap.attacks.reactive import search as reactive
from stream_uap.attacks.request import PENALTIES, QUERIES, Request
from stream_uap.attacks.universal import deepfool, tlm
from stream_uap.cli.main import COMMANDS, cli
from stream_uap.core.paradigms import IMAGE, MI
from stream_uap.core.schedule import STRIKE_SECONDS
from stream_uap.defences.training import TrainingOptions
from stream_uap.experiments.audit.run import audit
from stream_uap.experiments.evaluate import MINI_PLACEMENTS
from stream_uap.experiments.margin import NEAR_CHANCE
from stream_uap.experiments.per_input import METHODS
from stream_uap.live.nodes.classify import GRACE_SECONDS
from stream_uap.live.nodes.replay import CHUNK_SECONDS

DOCS = Path(__file__).parents[2] / "docs"
BUDGETS = [MI.budget, IMAGE.budget]
EACH = {method: settings for method, (_, settings) in METHODS.items()}
IN_CODE = {
    "train": {
        "--nullify": TrainingOptions.nullify,
        "--false-rejects": [TrainingOptions.false_rejects],
        "--robust-xi": BUDGETS,
    },
    "craft": {
        "--xi": [Request.xi],
        "--latency": [Request.latency],
        "--alpha": [PENALTIES["l1"][0], PENALTIES["l2"][0]],
        "--steps": [tlm.Search.steps, reactive.DEFAULT_STEPS, deepfool.DEFAULT_PASSES],
        "--queries": [QUERIES],
        "--batch": [Request.batch],
        "--delta": [deepfool.DEFAULT_DELTA],
        "--every": [STRIKE_SECONDS],
    },
    "audit": {"--xi": BUDGETS, "--steps": [inspect.signature(audit).parameters["steps"].default]},
    "attack": {
        "--xi": [*BUDGETS, EACH["jsma"]["xi"]],
        "--steps": [EACH[method]["steps"] for method in ("bim", "deepfool", "cw")],
        "--share": [EACH["jsma"]["share"]],
        "--confidence": [EACH["cw"]["confidence"]],
        "--overshoot": [EACH["deepfool"]["overshoot"]],
    },
    "evaluate": {"--placements": [MINI_PLACEMENTS], "--every": [STRIKE_SECONDS]},
    "margin": {"--broken-at": [NEAR_CHANCE]},
    "classify": {"--grace": [GRACE_SECONDS]},
    "replay": {"--chunk": [1000 * CHUNK_SECONDS]},
}


def numbers(text):
    return [float(number) for number in re.findall(r"(?<![\w.])\d+(?:\.\d+)?", text)]


def in_order(wanted, stated):
    rest = iter(stated)
    return all(number in rest for number in wanted)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name in IN_CODE])
def test_the_help_states_them(name):
    command = cli.get_command(click.Context(cli), name)
    helps = dict(filter(None, (one.get_help_record(click.Context(command)) for one in command.params)))
    stated = {words.split()[0]: numbers(text.partition("[default:")[2]) for words, text in helps.items()}
    for option, wanted in IN_CODE[name].items():
        assert option == "--delta" or in_order(wanted, stated[option]), option


@pytest.mark.parametrize(("page", "name"), [("attacks", "craft"), ("audit", "audit"), ("defences", "train")])
def test_the_tables_of_options_state_them(page, name):
    text = (DOCS / f"{page}.md").read_text("utf-8")
    table = re.search(r"\| default \| meaning \|\n.*\n((?:\|.*\n)+)", text)[1]
    checked = 0
    for row in table.splitlines():
        options, defaults = row.split("|")[1:3]
        known = [IN_CODE[name].get(option, []) for option in re.findall(r"--[\w-]+", options)]
        assert in_order(numbers(defaults), [number for own in known for number in own]), row
        checked += bool(numbers(defaults))
    assert checked


def test_the_table_of_per_input_attacks_states_them():
    text = (DOCS / "thesis.md").read_text("utf-8")
    for method, settings in EACH.items():
        row = re.search(rf"^\| `{method}` \|.*", text, re.MULTILINE)[0]
        for name, value in settings.items():
            assert value is None or f"`--{name}` {value:g}" in row, (method, name)
