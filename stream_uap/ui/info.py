"""What `info` and `import` say of a file, as people read it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream_uap.core.paradigms import PARADIGMS
from stream_uap.ui.text import counted, percent, plain

Facts = Mapping[str, Any]
Rows = Iterator[tuple[str, str]]
MOST_SHOWN = 80


def print_facts(facts: Facts, *, stderr: bool = False) -> None:
    console = Console(stderr=stderr, highlight=False)
    console.print(Text.assemble((plain(facts["file"]), "bold"), ": ", plain(headline(facts))), soft_wrap=True)
    table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in _source_rows(facts) if "events" in facts else _artifact_rows(facts):
        table.add_row(label, Text(plain(text)))
    console.print(table)


def print_listing(rows: Sequence[tuple[str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    for name, text in rows:
        table.add_row(Text(plain(name)), Text(plain(text)))
    Console(highlight=False).print(table)


def headline(facts: Facts) -> str:
    simulated = "SIMULATED " if facts.get("simulated") else ""
    match facts["kind"]:
        case "recording":
            return f"{simulated}{facts['paradigm']} recording, {counted(facts['trials'], 'trial')}"
        case "model":
            return f"{facts['arch']} model of {simulated}{facts['paradigm']} data"
        case "template":
            return f"template for {simulated}{facts['paradigm']} data"
        case "idx":
            count, *size = facts["shape"]
            return f"{count} images of {size[0]} x {size[1]}" if size else f"{count} labels"
    return simulated + facts["format"]


def _source_rows(facts: Facts) -> Rows:
    if facts["kind"] == "idx":
        if facts["events"]:
            yield "labels", _counts(facts["events"])
        return
    yield "rate", f"{facts['sfreq']:g} Hz" if facts["sfreq"] else "not stated"
    length = f"{facts['n_samples']} samples" + (f", {facts['seconds']:.1f} s" if facts["seconds"] else "")
    if facts["n_times"]:
        length = f"{facts['n_samples'] // facts['n_times']} epochs of {facts['n_times']} samples"
    yield "length", length
    if facts["unit_known"]:
        unit = facts["unit"].replace("u", "µ")
        yield "unit", f"{unit}; the signal varies by about {facts['spread_uv']:.3g} µV"
    else:
        yield "unit", f"not known, unless --unit states it; the values vary by about {facts['spread']:.3g}"
    kinds = dict.fromkeys(facts["ch_types"])
    for place, kind in enumerate(kinds):
        names = [name for name, own in zip(facts["ch_names"], facts["ch_types"], strict=True) if own == kind]
        yield "" if place else "channels", f"{len(names)} {kind}: {_listed(names)}"
    tracks = [
        f"{sum(counts.values())} in {name}: {_counts(counts)}" for name, counts in facts["tracks"].items()
    ]
    for place, line in enumerate(tracks or ["none"]):
        yield "" if place else "events", line
    yield from (("note", note) for note in facts["notes"])


def _artifact_rows(facts: Facts) -> Rows:
    if facts["kind"] == "template":
        yield "threat", facts["threat"]
        yield "values", f"{facts['shape'][0]} x {facts['shape'][1]}, of norm {facts['norm']:.3g}"
    if PARADIGMS[facts["paradigm"]].image:
        yield "images", f"{facts['n_channels']} x {facts['n_times']}, as a stream of {facts['sfreq']:g} Hz"
    else:
        yield "channels", f"{facts['n_channels']} at {facts['sfreq']:g} Hz: {_listed(facts['ch_names'])}"
        crops = f"; training crops up to {facts['span'][1]:g} s" if facts.get("span") else ""
        yield "window", "{:g} to {:g} s".format(*facts["window"]) + f", {facts['n_times']} samples{crops}"
        yield "preprocessing", facts["preprocessing"]
    if facts["kind"] == "recording":
        for name, split in facts["splits"].items():
            trials, runs = counted(split["trials"], "trial"), counted(len(split["runs"]), "run")
            yield name, f"{trials} in {runs}: {_counts(split['classes'])}"
        if speller := facts.get("speller"):
            size = f"{len(speller['grid'])}x{len(speller['grid'][0])}"
            rounds = counted(speller["repeats"], "round")
            yield "speller", f"{size}, {rounds} a character, {speller['codes']} codes"
            yield "meant", ", ".join(f"{text[:60]} ({split})" for split, text in speller["meant"].items())
        if facts["source"]:
            yield "source", facts["source"]
        return
    yield "classes", _listed(facts["classes"])
    if facts["kind"] == "model":
        yield "defences", _listed(facts["defences"])
        if scores := [f"{name} {percent(score)}" for name, score in facts["validation"].items()]:
            yield "validation", f"balanced accuracy: {_listed(scores)}"
    if settings := [
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in facts["settings"].items()
        if value is not None
    ]:
        yield "settings", _listed(settings)
    yield from (("warning", warning) for warning in facts.get("warnings", ()))


def _counts(counts: Mapping[str, int]) -> str:
    """Codes are quoted where their own commas or spaces would blur the list."""
    names = [repr(code[:60]) if {",", " "} & set(code) or not code else code[:60] for code in counts]
    return _listed([f"{name} x{count}" for name, count in zip(names, counts.values(), strict=True)])


def _listed(items: Sequence[str]) -> str:
    shown, more = ", ".join(items[:MOST_SHOWN]), len(items) - MOST_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown
