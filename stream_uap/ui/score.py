"""A summary as people read it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from stream_uap.core.score import DefenceScore, StreamScore, Summary
from stream_uap.ui.speller import speller_view
from stream_uap.ui.tables import bare_table
from stream_uap.ui.text import interval, percent, plain

MOSTLY = 0.6  # of the ceiling
SLACK = 0.05


def defence_table(defences: Mapping[str, DefenceScore]) -> Table:
    """A row per defence. An ASR never stands without its n, its interval and the reject rates."""
    if all(score["asr"] is None for score in defences.values()):
        return _clean_table(defences)
    targeted = any(score["target_rate"] is not None for score in defences.values())
    headings = ["ASR", "95% CI", "n", "clean\nacc", "\nbal", "\nrej", "jammed\nacc", "\nbal", "\nrej"]
    table = bare_table("defence", [*headings, "on\ntarget"] if targeted else headings)
    for name, score in defences.items():
        rates = [*_rates(score["clean"]), *_rates(score["attacked"])]
        asr = Text(percent(score["asr"]), style="bold")
        target_rate = [percent(score["target_rate"])] if targeted else []
        table.add_row(
            Text(plain(name)), asr, interval(score["asr_interval"]), str(score["n"]), *rates, *target_rate
        )
    return table


def _rates(stream: StreamScore) -> list[str]:
    return [percent(rate) for rate in (stream["accuracy"], stream["balanced_accuracy"], stream["rejected"])]


def ceiling(score: DefenceScore) -> float | None:
    """The most ASR that pushing every trial into one class can give, if that is what the attack did."""
    for before, after in zip(_shares(score["clean"]), _shares(score["attacked"]), strict=False):
        most, pushed = 1 - before, after - before
        if SLACK < most < 1 - SLACK and pushed >= MOSTLY * most and 0 < (score["asr"] or 0) <= pushed + SLACK:
            return most
    return None


def _shares(stream: StreamScore) -> list[float]:
    """Of all trials, those accepted in each class."""
    accepted = sum(stream["predictions"]) or 1
    return [count / accepted * (1 - (stream["rejected"] or 0)) for count in stream["predictions"]]


def ceiling_text(where: str, most: float) -> str:
    return f"The attack pushes the trials into one class: {where}, ASR tops out near {most:.0%}."


def _clean_table(defences: Mapping[str, DefenceScore]) -> Table:
    table = bare_table("defence", [" balanced", " accuracy", " rejected"])
    for name, score in defences.items():
        accuracy, balanced, rejected = _rates(score["clean"])
        table.add_row(Text(plain(name)), balanced, accuracy, rejected)
    return table


def ceiling_note(summary: Summary) -> str | None:
    """Why an ASR well under 100% can be success, for the first defence of which that is true."""
    for name, score in summary["defences"].items():
        if most := ceiling(score):
            return ceiling_text(f"for {plain(name)}", most)
    return None


def facts(summary: Summary) -> str:
    found = [f"{summary['trials']} trials of {'SIMULATED' if summary['simulated'] else 'recorded'} data"]
    found.append(f"{summary['lost']} lost")
    if summary["threat"] and all(score["asr"] is None for score in summary["defences"].values()):
        found.append("none scored under this attack")
    if latency := summary["latency_ms"]:
        found.append(f"latency p50 {latency['p50']:.2f} ms, p99 {latency['p99']:.2f} ms")
    if (spr := summary.get("spr_db")) is not None:
        found.append(f"signal-to-perturbation {spr:.1f} dB")
    for stream, seconds in summary.get("alarm_s", {}).items():
        if seconds is not None:
            found.append(f"ALARM on the {stream} stream after {seconds:.1f} s")
    return ", ".join(found)


def print_summary(summary: Any, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary))
    else:
        Console(highlight=False).print(Group(*_view(summary)))


def _view(summary: Summary) -> Iterator[Text | Table]:
    yield Text(plain(summary["threat"] or "no jammer"), style="bold")
    yield Text(facts(summary))
    yield defence_table(summary["defences"])
    if "over_placements" in summary:
        yield Text(f"\nover {summary['placements']} placements")
        yield defence_table(summary["over_placements"])
    name, score = next(iter(summary["defences"].items()))
    for title, stream in (("clean", score["clean"]), ("jammed", score["attacked"])):
        if any(stream["predictions"]):
            counts = "  ".join(map("{}:{}".format, summary["classes"], stream["predictions"]))
            yield Text(plain(f"predictions ({name}, {title}) ".ljust(len(name) + 24) + counts), style="dim")
    if note := ceiling_note(summary):
        yield Text(note, style="dim")
    yield from (Text(plain(f"warning: {doubt}"), style="yellow") for doubt in summary.get("warnings", ()))
    yield from speller_view(summary["defences"], summary.get("speller"))


def print_offsets(threat: str, scores: Mapping[float, Summary]) -> None:
    first = next(iter(scores.values()))
    rows = {
        f"{name} {1000 * offset:+.0f} ms": summary["defences"][name]
        for name in first["defences"]
        for offset, summary in scores.items()
    }
    Console(highlight=False).print(
        Text(plain(threat), style="bold"), Text(facts(first)), defence_table(rows), sep="\n"
    )
