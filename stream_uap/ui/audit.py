"""An audit as people read it."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream_uap.experiments.findings import ATTACKERS, Audit, worst_of
from stream_uap.ui.score import bare_table, facts
from stream_uap.ui.text import interval, percent, plain


def _worst_cases(audit: Audit) -> Table:
    headings = ["clean\nbal", "\ncost", "\nrej", "worst\nbal", "\nrej", "ASR", "95% CI", "n"]
    table = bare_table("defence", headings)
    table.add_column(" worst attack", no_wrap=True)
    for name, score in audit["defences"].items():
        clean, attacked, worst = score["clean"], score["attacked"], audit["worst"][name]
        table.add_row(
            Text(plain(name)),
            percent(clean["balanced_accuracy"]),
            f"{100 * audit['clean_cost'][name]:.1f}",
            percent(clean["rejected"]),
            Text(percent(attacked["balanced_accuracy"]), style="bold"),
            percent(attacked["rejected"]),
            percent(score["asr"]),
            interval(score["asr_interval"]),
            str(score["n"]),
            f" {worst['attacker']} {worst['schedule']}",
        )
    return table


def _by_attacker(audit: Audit) -> Table:
    table = bare_table("defence", list(ATTACKERS))
    for name in audit["defences"]:
        row = []
        for kind in ATTACKERS:
            cells = [cell for cell in audit["grid"] if (cell["defence"], cell["attacker"]) == (name, kind)]
            worst = worst_of(cells)["score"]["attacked"] if cells else None
            row.append(
                f"{worst['balanced_accuracy'] or 0:.0%} ({worst['rejected'] or 0:4.0%})" if worst else "-"
            )
        table.add_row(Text(plain(name)), *row)
    return table


def print_audit(audit: Audit) -> None:
    console = Console(highlight=False, markup=False)
    console.print(plain(audit["threat"] or ""), style="bold")
    console.print(f"{facts(audit)}; a rejection counts as a failure")
    console.print(_worst_cases(audit))
    console.print("\nbalanced accuracy (rejected) under each attacker's best schedule", style="dim")
    console.print(_by_attacker(audit))
    for warning in audit["warnings"]:
        console.print(f"warning: {plain(warning)}", style="yellow")
