"""A study's recipe as it is written, and the one reader of recipes. docs/studies.md explains each key."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar, get_type_hints

import msgspec

from stream_uap.core.errors import InputError, choose, names_in
from stream_uap.core.files import PathLike, bundled, find

Value = TypeVar("Value")


class TrainSection(msgspec.Struct, omit_defaults=True):
    steps: int | None = None
    nullify: tuple[float, float] | None = None
    false_rejects: float | None = None
    robust_xi: float | str | None = None


class Data(msgspec.Struct, kw_only=True):
    """`options` are those of `import_recording`, or of `simulate`."""

    source: str = "files"
    subjects: list[int] = []
    files: dict[str, str | list[str]] = {}
    options: dict[str, Any] = {}


class TableLayout(msgspec.Struct, kw_only=True):
    """How a table is shown. Its other keys, and those of each `case`, are the axes of its grid."""

    title: str = ""
    note: str = ""
    rows: list[str] | None = None
    columns: list[str] = []
    show: list[str] = msgspec.field(default_factory=lambda: ["balanced_accuracy", "accuracy", "asr"])
    over: Literal["subject", "block"] = "subject"
    compare: list[str] = []
    test: Literal["paired", "wilcoxon", "mann-whitney"] | None = None
    figures: list[str] | None = None
    paper: str = ""


class Recipe(msgspec.Struct, kw_only=True):
    title: str = ""
    note: str = ""
    only: list[str] = []
    data: dict[str, Data] = {}
    train: TrainSection = msgspec.field(default_factory=TrainSection)
    defaults: dict[str, Any] = {}
    table: dict[str, dict[str, Any]] = {}


@contextmanager
def within(place: str) -> Iterator[None]:
    """Say where in the recipe a refusal comes from."""
    try:
        yield
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{place}: {error}") from error


def typed(written: Any, kind: type[Value]) -> Value:
    """Convert one section. Unlike msgspec, this suggests the key that a typo was meant to be."""
    return msgspec.convert(_spelt(written, kind), kind)


def _spelt(written: Any, kind: Any) -> Any:
    if not isinstance(written, dict) or not hasattr(kind, "__struct_fields__"):
        return written
    kinds = get_type_hints(kind)
    keys = {key: choose("key", key, kinds) for key in written}
    return {key: _spelt(written[own], kinds[key]) for own, key in keys.items()}


def read_as(path: Path, kind: type[Value]) -> Value:
    """Read a recipe of any kind, and those that it extends."""
    written = _merged(path, ())
    with within(path.name):
        return typed(written, kind)


def read_recipe(path: PathLike, only: str | list[str] = "") -> Recipe:
    """Read a study's recipe. `only` takes the place of its own choice of tables."""
    written = _merged(find(path), ())
    with within(Path(path).name):
        for name, data in written["data"].items() if isinstance(written.get("data"), dict) else ():
            with within(f"data.{name}"):
                written["data"][name] = msgspec.to_builtins(typed(data, Data))
        recipe = typed(written, Recipe)
        if not recipe.data or not recipe.table:
            raise InputError(
                "a study needs a [data.NAME] and a [table.NAME]; `stream-uap study -h` shows one"
            )
        for name in recipe.table:
            if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
                raise InputError(
                    f"table {name!r} names files, so spell it with a-z, 0-9, - and _; give it a title"
                )
        wanted = [
            choose("table", name, recipe.table) for name in names_in(only) or recipe.only or recipe.table
        ]
    recipe.table = {name: recipe.table[name] for name in wanted}
    recipe.title = recipe.title or Path(path).stem
    return recipe


def _merged(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path} extends itself; remove one `extends`")
    try:
        own = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} as TOML in UTF-8: {error}") from error
    if "extends" not in own:
        return own
    name = str(own.pop("extends"))
    parent = path.parent / name
    if not parent.exists() and bundled(name).is_file():
        parent = bundled(name)
    return _laid_over(_merged(find(parent.absolute()), (*children, path.resolve())), own)


def _laid_over(base: Any, own: Any) -> Any:
    if isinstance(base, dict) and isinstance(own, dict):
        return base | {key: _laid_over(base.get(key), value) for key, value in own.items()}
    return own
