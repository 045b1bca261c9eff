"""An audit as people read it."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream_uap.core.schedule import STRIKES
from stream_uap.core.score import StreamScore
from stream_uap.experiments.audit.findings import LIVE_TIERS, Audit
from stream_uap.ui.attacks import Attack, attack_name, attack_rows, tier_name
from stream_uap.ui.score import facts
from stream_uap.ui.speller import speller_verdicts
from stream_uap.ui.tables import bare_table
from stream_uap.ui.text import interval, percent, plain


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
            Text(plain(f" {attack_name(audit['worst'][name])}")),
        )
    return table


def _tiers(audit: Audit) -> Table:
    tiers, proven = audit["tiers"], audit.get("proven", {})
    headings = [heading for tier in tiers for heading in (tier_name(tier), "95% CI")]
    table = bare_table("defence", [*headings, "exact\ntemplate", "proven\nfloor"] if proven else headings)
    for name in audit["defences"]:
        row = []
        for tier in tiers.values():
            left = tier["defences"][name]["attacked"]["balanced_accuracy"]
            row += [percent(left), interval(tier["intervals"][name])]
        if proven:
            floor = proven.get(name)
            row += map(percent, (floor["template"], floor["per_input"]) if floor else (None, None))
        table.add_row(Text(plain(name)), *row)
        least = [cell for tier in tiers.values() for cell in (percent(tier["lowest"][name]), "")]
        if least[::2] != row[: len(least) : 2]:
            table.add_row(Text("  lowest", style="not bold"), *least, style="dim")
    return table


def _attackers(audit: Audit) -> Table:
    """Attackers go down, since there are more of them than defences."""
    table = bare_table("attacker", [plain(name) for name in audit["defences"]])
    live = [cell for cell in audit["grid"] if cell["tier"] in LIVE_TIERS]
    for (kind, attacker), cells in attack_rows(live, _kind).items():
        shown = (
            _left(cells[name]["score"]["attacked"]) if name in cells else "-" for name in audit["defences"]
        )
        table.add_row(Text(plain(f"{kind}, {attacker}")), *shown)
    return table


def _kind(attack: Attack) -> str:
    if attack["tier"] != "template":
        return attack["tier"]
    return "strikes" if attack["schedule"] in STRIKES else "repeated"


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
    console.print(facts(audit))
    console.print("balanced accuracy on the test split, where a rejection is a failure", style="dim")
    console.print(_verdicts(audit))
    console.print(
        "\neach tier's worst, chosen on validation data; no live jammer can act per input", style="dim"
    )
    console.print(_tiers(audit))
    console.print("lowest: the least that any attack left on the test split, which errs low", style="dim")
    console.print("\neach attacker at the tap and timing chosen on validation data", style="dim")
    console.print(_attackers(audit))
    if any("alarm" in cell["score"]["attacked"] for cell in audit["grid"]):
        console.print("alarm: its share of the attacked trials. Its silence is not safety.", style="dim")
    if "speller_grid" in audit:
        console.print(*speller_verdicts(audit["defences"]), sep="\n")
    for warning in audit["warnings"]:
        console.print(f"warning: {plain(warning)}", style="yellow")
