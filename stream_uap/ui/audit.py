"""An audit as people read it."""

from collections import defaultdict

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream_uap.core.schedule import STRIKES
from stream_uap.core.score import StreamScore
from stream_uap.experiments.audit.findings import LIVE_TIERS, Audit, Cell, Worst, worst_of
from stream_uap.ui.score import bare_table, facts
from stream_uap.ui.speller import speller_verdicts
from stream_uap.ui.text import interval, percent, plain

TIER_NAMES = {"template": "template", "reactive": "reactive", "per_input": "per input"}


def attack_name(worst: Worst) -> str:
    kind = worst["schedule"]
    if worst["tier"] == "reactive":
        kind = "reactive strike" if kind in STRIKES else "reactive"
    return plain(f"{worst['attacker']} {kind}{', raw' if worst['tap'] == 'raw' else ''}")


def _verdicts(audit: Audit) -> Table:
    table = bare_table("defence", ["clean", "cost", "worst", "95% CI", "rej", "ASR", "95% CI", "n"])
    table.add_column(" attack")
    for name, score in audit["defences"].items():
        table.add_row(
            Text(plain(name)),
            percent(score["clean"]["balanced_accuracy"]),
            f"{100 * audit['clean_cost'][name]:.1f}",
            Text(percent(score["attacked"]["balanced_accuracy"]), style="bold"),
            interval(audit["intervals"][name]),
            percent(score["attacked"]["rejected"]),
            percent(score["asr"]),
            interval(score["asr_interval"]),
            str(score["n"]),
            Text(f" {attack_name(audit['worst'][name])}"),
        )
    return table


def _tiers(audit: Audit) -> Table:
    tiers, proven = audit["tiers"], audit.get("proven", {})
    headings = [heading for tier in tiers for heading in (TIER_NAMES[tier], "95% CI")]
    table = bare_table("defence", [*headings, "exact\ntemplate", "proven\nfloor"] if proven else headings)
    for name in audit["defences"]:
        row = []
        for tier in tiers.values():
            row += [
                percent(tier["defences"][name]["attacked"]["balanced_accuracy"]),
                interval(tier["intervals"][name]),
            ]
        if proven:
            row += map(
                percent,
                (proven[name]["template"], proven[name]["per_input"]) if name in proven else (None, None),
            )
        table.add_row(Text(plain(name)), *row)
        least = [cell for tier in tiers.values() for cell in (percent(tier["lowest"][name]), "")]
        if least[::2] != row[: len(least) : 2]:
            table.add_row(Text("  lowest", style="not bold"), *least, style="dim")
    return table


def _attackers(audit: Audit) -> Table:
    """Attackers go down, since there are more of them than defences."""
    table = bare_table("attacker", [plain(name) for name in audit["defences"]])
    rows: defaultdict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in audit["grid"]:
        if cell["tier"] in LIVE_TIERS:
            kind = "strikes" if cell["schedule"] in STRIKES else "repeated"
            rows[kind if cell["tier"] == "template" else "reactive", cell["attacker"]].append(cell)
    for (kind, attacker), cells in sorted(rows.items(), key=lambda row: row[0][0], reverse=True):
        columns = ([cell for cell in cells if cell["defence"] == name] for name in audit["defences"])
        shown = (_left(worst_of(own)["score"]["attacked"]) if own else "-" for own in columns)
        table.add_row(Text(plain(f"{kind}, {attacker}")), *shown)
    return table


def _left(stream: StreamScore) -> str:
    text = f" {stream['balanced_accuracy'] or 0:.0%}"
    if stream["rejected"]:
        text += f" rej {stream['rejected']:4.0%}"
    if "alarm" in stream:
        text += f" alarm {stream['alarm']:4.0%}"
    return text


def print_audit(audit: Audit) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(plain(audit["threat"] or ""), style="bold")
    console.print(f"{facts(audit)}; balanced accuracy on the test split, where a rejection is a failure")
    console.print(_verdicts(audit))
    console.print(
        "\nthe worst of each tier, chosen on validation data; no live jammer can act per input", style="dim"
    )
    console.print(_tiers(audit))
    console.print(
        "lowest: the least that any attack left on the test split. As a minimum, it errs low.", style="dim"
    )
    console.print("\neach attacker at the tap and timing chosen on validation data", style="dim")
    console.print(_attackers(audit))
    if any("alarm" in cell["score"]["attacked"] for cell in audit["grid"]):
        console.print(
            "alarm: the share of attacked trials at which it sounded. Its silence is not safety.", style="dim"
        )
    if "speller_grid" in audit:
        console.print(*speller_verdicts(audit["defences"]), sep="\n")
    for warning in audit["warnings"]:
        console.print(f"warning: {plain(warning)}", style="yellow")
