"""A speller's score as people read it."""

from collections.abc import Iterator, Mapping

from rich.table import Table
from rich.text import Text

from stream_uap.core.score import DefenceScore
from stream_uap.core.speller.grid import REFUSED
from stream_uap.core.speller.score import CharacterScore, SpellerFacts, SpellerScore
from stream_uap.ui.tables import bare_table
from stream_uap.ui.text import interval, percent, plain

SHOWN_LIMITS, SHOWN_CHARACTERS = 6, 60
ASSIGNED = "The codes were not recorded, but ASSIGNED in agreement with the labels."


def speller_view(
    defences: Mapping[str, DefenceScore], facts: SpellerFacts | None = None
) -> list[Text | Table]:
    scores = {name: score["speller"] for name, score in defences.items() if "speller" in score}
    if not scores:
        return []
    note = [Text(ASSIGNED, style="yellow")] if next(iter(scores.values()))["codes"] == "assigned" else []
    parts: list[Text | Table]
    if any(score["clean"]["n"] for score in scores.values()):
        parts = [Text("\ncharacters", style="bold"), *note, _characters(scores), Text(), _by_rounds(scores)]
    else:
        parts = [Text("\nNo character of the speller was scored."), *note]
    return [*parts, Text(), _typed(scores, facts)] if facts and facts["meant"] else parts


def speller_verdicts(defences: Mapping[str, DefenceScore]) -> list[Text | Table]:
    """An audit's: the characters under each defence's worst hijacker, and who the worst attackers were."""
    lines = worst_lines({name: score["speller"] for name, score in defences.items()})
    worst = Text("\n".join(["", "the worst on the test split", *map(plain, lines)]), "dim")
    return [*speller_view(defences), worst]


def worst_lines(scores: Mapping[str, SpellerScore]) -> Iterator[str]:
    for name, own in scores.items():
        yield f"{name}: {percent(own['attacked']['hijacked'])} hijacked by {own['threat']}"
        if own["denied_by"] != own["threat"]:
            yield f"{name}: {percent(own['denied']['right'])} left right by {own['denied_by']}"
        if own["codes_only_by"] != own["threat"]:
            share = percent(own["codes_only"]["hijacked"])
            yield f"{name}: {share} hijacked without decoding the user, by {own['codes_only_by']}"


def leading_stream(score: SpellerScore) -> CharacterScore:
    attacked = score["attacked"]
    return attacked if attacked["n"] or attacked.get("typed") else score["clean"]


def bit_rate(bits: float | None) -> str:
    return "-" if bits is None else f"{bits:.1f}"


def _characters(scores: Mapping[str, SpellerScore]) -> Table:
    attacked = any(score["attacked"]["n"] for score in scores.values())
    headings = ["n", "clean\nright", "\nrefused", "\nbit/min"]
    under_attack = ["jammed\nright", "\nhijacked", "\n95% CI", "\nrefused", "\nbit/min"]
    table = bare_table("defence", headings + (under_attack if attacked else ["95% CI\nof right"]))
    for name, score in scores.items():
        clean, jammed = score["clean"], score["attacked"]
        cells = [str(leading_stream(score)["n"]), percent(clean["right"]), percent(clean["refused"])]
        cells.append(bit_rate(clean["bits_per_minute"]))
        if attacked:
            cells += [
                percent(jammed["right"]),
                percent(jammed["hijacked"]),
                interval(jammed["hijacked_interval"]),
            ]
            cells += [percent(jammed["refused"]), bit_rate(jammed["bits_per_minute"])]
        else:
            cells.append(interval(clean["right_interval"]))
        table.add_row(Text(plain(name)), *cells)
    return table


def _by_rounds(scores: Mapping[str, SpellerScore]) -> Table:
    most = max(len(score["clean"]["by_rounds"]) for score in scores.values())
    limits = sorted({max(1, round(most * step / SHOWN_LIMITS)) for step in range(SHOWN_LIMITS + 1)})
    table = bare_table("after rounds", [f"{limit:>5}" for limit in limits])
    for name, score in scores.items():
        clean, jammed = score["clean"]["by_rounds"], score["attacked"]["by_rounds"]
        rows = {
            "clean, right": [shares["right"] for shares in clean],
            "jammed, right": [shares["right"] for shares in jammed],
            "jammed, hijacked": [shares["hijacked"] for shares in jammed],
        }
        for title, rates in rows.items():
            if rates:
                cells = (percent(rates[min(limit, len(rates)) - 1]) for limit in limits)
                table.add_row(Text(f"{plain(name)}, {title}", style="not bold"), *cells)
    return table


def typed_lines(scores: Mapping[str, SpellerScore], facts: SpellerFacts) -> dict[str, str]:
    """The last characters that were meant and typed, by their titles."""
    lines = {"the user meant": facts["meant"]}
    lines |= {
        f"{name} typed": own for name, score in scores.items() if (own := leading_stream(score).get("typed"))
    }
    return {title: text[-SHOWN_CHARACTERS:] for title, text in lines.items()}


def _typed(scores: Mapping[str, SpellerScore], facts: SpellerFacts) -> Text:
    lines = typed_lines(scores, facts)
    width = max(map(len, lines)) + 2
    text = Text("\n".join(plain(title.ljust(width) + typed) for title, typed in lines.items()))
    if any(REFUSED in typed for typed in lines.values()):
        text.append(f"\n{REFUSED} is a refusal: the speller would ask again", style="dim")
    return text
