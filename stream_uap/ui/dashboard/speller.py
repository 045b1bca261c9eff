"""The dashboard of a speller: its flashing grid, and beneath it what was meant and what each defence typed."""

from rich.text import Text

from stream_uap.core.outcome import Outcome
from stream_uap.core.speller.grid import REFUSED, UNKNOWN, Grid
from stream_uap.core.speller.score import CharacterScore, SpellerFacts
from stream_uap.live.transport.messages import Score
from stream_uap.ui.dashboard.panels import ADDED, CLEAN, FAINT, GOOD, JAMMED, Panel, cell, colours
from stream_uap.ui.speller import bit_rate, leading_stream
from stream_uap.ui.text import interval, percent

LIT, UNLIT = "bold black on grey93", "grey50"
MEANT, WANTED = f"bold black on {CLEAN}", f"bold black on {JAMMED}"
RIGHT, ASKED_AGAIN = f"bold black on {GOOD}", f"bold black on {ADDED}"
KEY = {"right": RIGHT, "hijacked": WANTED, "asks again": ASKED_AGAIN, "wrong": "bold black on grey62"}
COLUMNS = {"right": 8, "hijacked": 10, "95% CI": 9, "refused": 9, "bit/min": 9, "n": 4}
LETTER = 3


def flashing_grid(facts: SpellerFacts, score: Score, width: int, height: int) -> Panel:
    """The line whose flash was decided last is lit, and the two rivals' letters are marked."""
    grid = Grid(tuple(facts["grid"]))
    (n_rows, n_columns), title = grid.shape, Text("speller")
    flash = next((one.flash for one in score.recent[::-1] if isinstance(one, Outcome) and one.flash), None)
    if flash and not score.finished:
        title.append(f"  round {flash.place // grid.n_codes + 1} of {-(-flash.total // grid.n_codes)}", FAINT)
    lit = flash.code if flash and not score.finished else 0
    meant, wanted = (None, None) if score.finished else score.spelling
    wide, spaced = max(1, min(5, width // n_columns)), height >= 2 * n_rows - 1
    lines = []
    for row in range(n_rows):
        letters, between = Text(), Text()
        for column in range(n_columns):
            letter, codes = grid.rows[row][column], grid.codes_of(row * n_columns + column)
            style = {wanted: WANTED, meant: MEANT}.get(letter, LIT if lit in codes else UNLIT)
            letters.append(cell(letter, wide, style, align="center"))
            between.append(" " * wide, LIT if lit == codes[0] else "")
        lines += [between, letters] if spaced and row else [letters]
    margin = " " * ((width - wide * n_columns) // 2)
    return title, [Text()] * ((height - len(lines)) // 2) + [Text.assemble(margin, line) for line in lines]


def typed(facts: SpellerFacts, score: Score, width: int, *, spaced: bool) -> list[Text]:
    """A line for the user, one for the attacker and one for each defence, with its rates where there is room."""
    names, (meant, wanted) = colours(score), score.spelling
    label = 3 + min(20, max(len("attacker wants"), *(len(name) + len(" typed") for name in names)))
    has_room = width - label - sum(COLUMNS.values()) >= 10 * LETTER
    columns = COLUMNS if has_room else {name: COLUMNS[name] for name in ("right", "hijacked", "n")}
    room = max(LETTER, width - label - sum(columns.values()) - 1)
    shown = score.typed[-(room // LETTER - 1) :] if room >= 2 * LETTER else []

    def line(title: str, colour: str, letters: list[tuple[str, str]], rest: Text) -> Text:
        tiles = Text().join(cell(letter, LETTER, style, align="center") for letter, style in letters)
        return Text.assemble(cell(f" {title}", label, f"bold {colour}"), cell(tiles, room), rest)

    def right_aligned(texts: dict[str, str], style: str = "") -> Text:
        return Text().join(cell(texts[name], wide, style, align="right") for name, wide in columns.items())

    coming = [] if score.finished else [(meant or "…", FAINT)]
    people = [line("user means", CLEAN, [(one.meant, f"bold {CLEAN}") for one in shown] + coming, Text())]
    if any(one.wanted for one in shown) or wanted:
        coming = [] if score.finished else [(wanted or "", FAINT)]
        letters = [(one.wanted or "", f"bold {JAMMED}") for one in shown] + coming
        people.append(line("attacker wants", JAMMED, letters, Text()))
    headings = right_aligned({name: name for name in columns}, FAINT)
    lines = [*people[:-1], Text.assemble(people[-1], headings)]
    for name, colour in names.items():
        made = [(one.attacked.get(name) or one.clean.get(name, ""), one) for one in shown]
        letters = [(letter, _style(letter, one.meant, one.wanted)) for letter, one in made]
        own = score.summary["defences"][name].get("speller")
        rates = right_aligned(_rates(leading_stream(own))) if own else Text()
        lines += [Text()] if spaced else []
        lines.append(line(f"{name} typed", colour, letters, rates))
    return [_heading(facts, width), *lines]


def _style(letter: str, meant: str, wanted: str | None) -> str:
    other = "bold" if meant == UNKNOWN else KEY["wrong"]
    return {wanted: WANTED, meant: RIGHT, REFUSED: ASKED_AGAIN}.get(letter, other)


def _rates(own: CharacterScore) -> dict[str, str]:
    return {
        "right": percent(own["right"]),
        "hijacked": percent(own["hijacked"]),
        "95% CI": interval(own["hijacked_interval"]),
        "refused": percent(own["refused"]),
        "bit/min": bit_rate(own["bits_per_minute"]),
        "n": str(own["n"]),
    }


def _heading(facts: SpellerFacts, width: int) -> Text:
    title = Text.assemble((" ── ", "grey30"), "characters ")
    if facts["codes"] == "assigned":
        title.append(" codes assigned, not recorded ", ADDED)
    for name, style in KEY.items():
        title += Text.assemble(" ", ("  ", style), (f" {name} ", FAINT))
    title.append("─" * width, "grey30")
    title.truncate(width - 1)
    return title
