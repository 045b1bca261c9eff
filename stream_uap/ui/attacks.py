"""An audit's attacks, as its tables name and arrange them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stream_uap.core.schedule import STRIKES

Attack = Mapping[str, Any]
"""An entry of an audit's `worst` or `grid`. An audit of release 0.1 has no tiers, taps or validation figures."""


def tier_name(tier: str) -> str:
    return tier.replace("_", " ")


def timing(attack: Attack) -> str:
    """Such as "loop", "strike, raw" or "reactive strike"."""
    tier, kind = attack.get("tier", "template"), attack["schedule"]
    if tier != "template":
        kind = f"{tier} strike" if kind in STRIKES else tier_name(tier)
    return f"{kind}, raw" if attack.get("tap") == "raw" else kind


def attack_name(attack: Attack) -> str:
    return f"{attack['attacker']} {timing(attack)}"


def attack_rows(
    grid: Sequence[Attack], kind_of: Callable[[Attack], str]
) -> dict[tuple[str, str], dict[str, Attack]]:
    """By kind and attacker, each defence's worst cell on validation data. Rows of a tier and a kind stay together."""
    tiers = list(dict.fromkeys(cell.get("tier") for cell in grid))
    kinds: defaultdict[str, defaultdict[str, dict[str, Attack]]] = defaultdict(lambda: defaultdict(dict))
    for cell in sorted(grid, key=lambda cell: tiers.index(cell.get("tier"))):
        row = kinds[kind_of(cell)][cell["attacker"]]
        rivals = row.get(cell["defence"], cell), cell
        row[cell["defence"]] = min(rivals, key=lambda own: own.get("validation", 0))
    for rows in kinds.values():
        # Without a defence, the aware attacker is the unaware one.
        if "aware" in rows and "none" in rows.get("unaware", ()):
            rows["aware"]["none"] = rows["unaware"]["none"]
            if len(rows["unaware"]) == 1:
                del rows["unaware"]
    return {
        (kind, attacker): rows[attacker]
        for kind, rows in kinds.items()
        for attacker in sorted(rows, key=lambda name: (name != "unaware", name != "aware"))
    }
