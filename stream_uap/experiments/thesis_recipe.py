"""A recipe for the ADMIT thesis's tables, and the models and attacks that its cells need."""

import tomllib
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from stream_uap.core.errors import InputError, choose
from stream_uap.core.files import PathLike, find
from stream_uap.defences.catalogue import DEFENCES
from stream_uap.defences.nullify import DEFAULT_PERCENT, check_percent
from stream_uap.experiments.per_input import Method

CLEAN = "clean"
ADMIT = ("none", "nullify-train", "nullify-test", "nullify", "reconstruct", "admit", "admit-random")
Percent = tuple[float, float]
Count = Annotated[int, msgspec.Meta(ge=1)]
Knows = Literal["substitute", "undefended", "classifier", "defence"]


class Row(msgspec.Struct, forbid_unknown_fields=True):
    """thesis: its figure in percent for each of the table's defences."""

    attack: str
    nullify: Percent | None = None
    thesis: list[float] | None = None


class Table(msgspec.Struct, forbid_unknown_fields=True):
    """crafted_on: another seed's network, the undefended one, each defence's classifier, or all of it."""

    title: str
    crafted_on: Knows
    defences: list[str]
    rows: list[Row]


class Job(NamedTuple):
    """One attack on the test images, whose output any number of one model's defences can be scored on."""

    nullify: Percent
    attack: str
    against: str = "none"
    substitute: bool = False


class Recipe(msgspec.Struct, forbid_unknown_fields=True):
    """attacks: by name, the options of `attack`: those of its method, and `trials`."""

    recording: str
    attacks: dict[str, dict[str, Any]]
    tables: list[Table]
    arch: str = "mnist"
    nullify: Percent = DEFAULT_PERCENT
    steps: Count | None = None
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0

    def __post_init__(self) -> None:
        for name in self.attacks:
            self.method(name), self.trials(name)
        for table in self.tables:
            table.defences = [choose("defence", name, ADMIT) for name in table.defences]
            for row in table.rows:
                row.attack = choose("attack", row.attack, [CLEAN, *self.attacks])
                check_percent(row.nullify or self.nullify)
                if row.thesis is not None and len(row.thesis) != len(table.defences):
                    raise InputError(f"each row of {table.title!r} needs one thesis figure for each defence")

    def method(self, attack: str) -> Method:
        options = {name: value for name, value in self.attacks[attack].items() if name != "trials"}
        for name in options:
            choose("option", name, Method.__dataclass_fields__)
        return msgspec.convert(options, Method)

    def trials(self, attack: str) -> int | None:
        return msgspec.convert(self.attacks.get(attack, {}).get("trials"), Count | None)

    def job(self, table: Table, row: Row, defence: str) -> Job:
        """The attack behind a cell. Cells that must come out alike share one."""
        spec = DEFENCES[defence]
        nullify = (
            row.nullify if row.nullify and (spec.mask or spec.classifier == "nullified") else self.nullify
        )
        if row.attack == CLEAN:
            return Job(nullify, CLEAN)
        if table.crafted_on == "defence":
            return Job(nullify, row.attack, defence)
        if table.crafted_on == "classifier" and spec.classifier == "nullified":
            return Job(nullify, row.attack, "nullify-train")
        return Job(nullify, row.attack, substitute=table.crafted_on == "substitute")

    def jobs(self) -> dict[Job, list[str]]:
        """Each attack that some cell needs, with the defences to score on it."""
        wanted: dict[Job, set[str]] = {}
        for table in self.tables:
            for row in table.rows:
                for defence in table.defences:
                    wanted.setdefault(self.job(table, row, defence), set()).add(defence)
        return {job: sorted(defences) for job, defences in wanted.items()}


def read_recipe(name: PathLike) -> Recipe:
    path = find(name)
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Recipe)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot use the recipe {path}: {error}") from error
