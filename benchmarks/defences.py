"""Audits of the reference recordings over several seeds: each defence's clean and worst-case balanced accuracy."""

from collections import Counter

import numpy as np
from jobs import arguments, run, table
from reference import MI, P300, WEAK_MI

import stream_uap


def audited(folder, name, seed):
    recording = stream_uap.load_recording(folder / f"{name}.rec.npz")
    defences = "admit,admit-random,robust,cancel,guard" if name == MI else "guard"
    model = stream_uap.train(recording, defences=defences, seed=seed, device="cpu")
    audit = stream_uap.audit(recording, model, seed=seed, device="cpu")
    return {
        defence: {
            "clean": score["clean"]["balanced_accuracy"],
            "worst": score["attacked"]["balanced_accuracy"],
            "attack": "{attacker} {schedule}".format(**audit["worst"][defence]),
            "grid": {
                f"{cell['attacker']} {cell['schedule']}": cell["score"]["attacked"]["balanced_accuracy"]
                for cell in audit["grid"]
                if cell["defence"] == defence
            },
        }
        for defence, score in audit["defences"].items()
    }


def row(title, defence, audits):
    audits = [audit for audit in audits if defence in audit]
    reference = np.mean([audit["none"]["clean"] for audit in audits])
    clean, worst = (np.mean([audit[defence][key] for audit in audits]) for key in ("clean", "worst"))
    lowest = np.mean([min(audit[defence]["grid"].values()) for audit in audits])
    attack = Counter(audit[defence]["attack"] for audit in audits).most_common(1)[0][0]
    return (
        title,
        defence,
        len(audits),
        clean,
        f"{100 * (reference - clean):.1f}",
        worst,
        f"{worst / reference:.1%}",
        lowest,
        attack,
    )


if __name__ == "__main__":
    args = arguments(__doc__, seeds=5)
    seeds = range(args.seeds)
    jobs = [(MI, seed) for seed in seeds] + [
        (name, seed) for names in (P300, WEAK_MI) for seed in seeds for name in names
    ]
    results = run(audited, jobs, args)
    rows = []
    for title, names in {MI: [MI], "p300, mean": P300, **{name: [name] for name in P300 + WEAK_MI}}.items():
        audits = [results[name, seed] for name in names for seed in seeds]
        rows += [
            row(title, defence, audits)
            for defence in audits[0]
            if title in (MI, "p300, mean") or defence in ("none", "guard")
        ]
    table(
        [
            "data",
            "defence",
            "audits",
            "clean",
            "cost",
            "worst",
            "kept",
            "lowest on test",
            "usual worst attack",
        ],
        rows,
    )
