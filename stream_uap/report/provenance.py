"""What a reader needs to judge a study's table, and to repeat it."""

from collections.abc import Iterable

from stream_uap.study.design import (
    ERRORS,
    PER_INPUT,
    TRAINING,
    Condition,
    DataSet,
    StudyDesign,
    TableDesign,
    is_file,
    is_our_file,
)

MOST_NOTES = 6
MOST_VALUES = 12
PROTOCOLS = {
    "within": "within (a block of one subject tests, and their other blocks train)",
    "cross": "cross (one subject tests, and the others train)",
    "split": "split (the recording's own splits)",
    "others": "others (the victim as in within; the attacker has only the other subjects' data)",
}
AUDIT = (
    "the audit's worst attack of each tier at a budget of {} and either tap, chosen on validation data and scored on "
    "test data; live is the worse of template and reactive, and no live jammer can act per input"
)
BOUNDS = {
    "lowest": "Lowest: the least balanced accuracy that any attack of the tier left on the test split, which errs low.",
    "proven": "Proven floor: a linear victim's exact worst case at the preprocessed tap.",
}
HIJACKERS = (
    "A speller's worst attackers were chosen on the test split, since validation holds too few characters."
)
THREAT = {
    "method": "method",
    "xi": "budget",
    "norm": "norm",
    "tap": "tap",
    "schedule": "schedule",
    "play": "played as",
    "target": "target",
}
# Stated where they are set, unless the table's own labels give them.
DETAILS = (
    *("latency", "every", "offset", "gain", "size", "channel_invariant", "channels", "pattern", "band"),
    *(*ERRORS, "allow_errors", "penalty", "queries", "steps", "trials"),
)


def facts_of(design: StudyDesign) -> list[str]:
    facts = [design.note, f"Measured with stream-uap {design.version}."]
    facts += [_own(name, digest) for name, digest in design.digests.items()]
    facts += [_describe(name, data) for name, data in design.data.items()]
    if design.train:
        facts.append(f"Training: {', '.join(f'{key} = {value}' for key, value in design.train.items())}.")
    return [fact for fact in facts if fact]


def _own(name: str, digest: str) -> str:
    if not is_file(name):
        return f"{name} is the user's own code, with the digest {digest}."
    unchecked = "" if is_our_file(name) else " Nothing shows whether it has seen the test split."
    return f"{name} was trained elsewhere, and has the digest {digest}.{unchecked}"


def _describe(name: str, data: DataSet) -> str:
    task = data.task
    return (
        f"{name}: {'SIMULATED, ' if data.simulated else ''}subjects {', '.join(data.subjects)}; "
        f"{task.n_channels} channels x {task.n_times} samples at {task.sfreq:g} Hz; "
        f"classes {', '.join(task.classes)}; {task.describe_preprocessing()}. "
        + (f"It is a {data.grid}. " if data.grid else "")
        + f"Source: {data.source or 'not stated'}."
        + (f" On import: {'; '.join(data.notes[:MOST_NOTES])}." if data.notes else "")
    )


def setting_of(grid: TableDesign) -> str:
    """The threat model, victims, protocols and seeds of a table."""
    conditions, label = grid.conditions, grid.label
    attacks = [own for own in conditions if own["method"] not in ("none", "audit")]
    threat = [
        f"{word} {values}"
        for axis, word in THREAT.items()
        if (values := _listed(label(axis, own[axis]) for own in attacks if _applies(axis, own)))
    ]
    threat += _unlabelled(grid, DETAILS, attacks)
    threat += [_listed((says(grid, own) for own in attacks), " or ") for says in (_weights, _knowledge)]
    if any(own["method"] in PER_INPUT for own in attacks):
        threat.append("a per-input method sees each whole trial first, which no live jammer can")
    threat = threat if attacks else []
    if budgets := _listed(label("xi", own["xi"]) for own in conditions if own["method"] == "audit"):
        threat.append(AUDIT.format(budgets))
        threat += _unlabelled(grid, ["steps"], [own for own in conditions if own["method"] == "audit"])
    defences = [_listed(label("defence", own["defence"]) for own in conditions)]
    protocols = [_listed(PROTOCOLS[own["protocol"]] for own in conditions)]
    return (
        f"Threat model: {'; '.join(threat) or 'no attack'}. "
        f"Network: {_listed(label('network', own['network']) for own in conditions)}. "
        f"Defence: {'; '.join(defences + _unlabelled(grid, TRAINING, conditions))}. "
        f"Protocol: {'; '.join(protocols + _unlabelled(grid, ['test_trials'], conditions))}. "
        f"Seeds: {_listed(str(seed) for own in conditions for seed in own['seed'])}."
    )


def _applies(axis: str, own: Condition) -> bool:
    idle = {"latency": own["method"] != "reactive", "schedule": own["method"] == "speller"}
    return own.get(axis) is not None and not idle.get(axis)


def _unlabelled(grid: TableDesign, axes: Iterable[str], conditions: list[Condition]) -> list[str]:
    def is_set(axis: str, own: Condition) -> bool:
        return _applies(axis, own) and own[axis] != (1 if axis == "gain" else 0)

    return [
        f"{axis.replace('_', ' ')} {values}"
        for axis in axes
        if axis not in grid.axes
        and (values := _listed(grid.label(axis, own[axis]) for own in conditions if is_set(axis, own)))
    ]


def _weights(grid: TableDesign, attack: Condition) -> str:
    substitute = attack["substitute"] or (attack["network"] if attack["protocol"] == "others" else None)
    return f"crafted on a substitute {grid.label('substitute', substitute)}" if substitute else "white box"


def _knowledge(grid: TableDesign, attack: Condition) -> str:
    known = {"none": "unaware of any defence", "same": "aware of the defence"}
    return known.get(attack["against"]) or f"aware of {grid.label('against', attack['against'])}"


def _listed(values: Iterable[str], between: str = ", ") -> str:
    distinct = list(dict.fromkeys(values))
    more = len(distinct) - MOST_VALUES
    return between.join(distinct[:MOST_VALUES]) + (f" and {more} more" if more > 0 else "")
