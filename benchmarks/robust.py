"""What `guard` costs on clean trials and keeps under attack, over the budget that it is trained against.

Every classifier meets fresh attackers who know it, at the paradigm's usual budget and at both taps. Scores are
balanced accuracies on the test split, and each tier is its worst attacker there.
"""

from pathlib import Path

import numpy as np
from jobs import arguments, run, table
from reference import IV_2B, MI, P300

import stream_uap
from stream_uap.attacks.request import Request
from stream_uap.experiments.crafter import Crafter
from stream_uap.experiments.evaluator import Evaluator

GROUPS = {"reference MI": [MI], "IV 2b": IV_2B, "g.tec P300": P300}
LINES = {"clean": "#0072b2", "worst template": "#d55e00", "reactive jammer": "#cc79a7"}


def scores(folder, name, budget, seed):
    """One for each of LINES. A budget of 0 is the undefended classifier."""
    recording, defence = stream_uap.load_recording(folder / f"{name}.rec.npz"), "robust" if budget else "none"
    model = stream_uap.train(recording, defences=defence, robust_xi=budget, seed=seed, device="cpu")
    crafter, evaluator = Crafter(recording, model, "cpu"), Evaluator(recording, model, defences=defence)

    def under(**options):
        template = crafter.craft(Request(against=defence, seed=seed, **options))
        return evaluator.score([evaluator.jammer(template)])["defences"][defence]["attacked"][
            "balanced_accuracy"
        ]

    # At the preprocessed tap, `epoch` is a strike on each trial, in one pass.
    places = ({"schedule": "epoch"}, {"schedule": "strike", "tap": "raw"})
    templates = [under(target=target, **place) for place in places for target in model.task.classes]
    templates.append(under(schedule="epoch", try_classes=False))
    timing = {"schedule": "strike", "every": 7} if model.task.kind.evoked else {}
    reactive = [under(method="reactive", tap=tap, **timing) for tap in ("preprocessed", "raw")]
    clean = evaluator.score([None])["defences"][defence]["clean"]["balanced_accuracy"]
    return clean, min(templates), min(reactive)


def draw(curves, budgets, path):
    from matplotlib.figure import Figure

    figure = Figure((3.1 * len(curves), 3), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for axes, (title, curve) in zip(panels, curves.items(), strict=True):
        for (label, colour), values in zip(LINES.items(), curve.T, strict=True):
            axes.plot(budgets, values, "o-", color=colour, label=label)
        axes.axhline(0.5, color="0.3", linestyle=":", label="chance")
        axes.set(title=title, xlabel="training budget (0: undefended)", xticks=budgets, ylim=(0, 1.02))
    panels[0].set_ylabel("balanced accuracy")
    panels[-1].legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def more_arguments(parser):
    parser.add_argument("--budgets", type=float, nargs="+", default=[0.0, 0.1, 0.2, 0.3])
    parser.add_argument("--only", nargs="+", metavar="RECORDING", help="such as mi-1 or 2b-8")
    parser.add_argument("--figure", type=Path, help="where to draw the curves")


if __name__ == "__main__":
    args = arguments(__doc__, seeds=3, more=more_arguments)
    groups = {name: [name] for name in args.only} if args.only else GROUPS
    jobs = {
        (title, budget): [(name, budget, seed) for name in names for seed in range(args.seeds)]
        for title, names in groups.items()
        for budget in args.budgets
    }
    results = run(scores, [job for each in jobs.values() for job in each], args)
    means = {key: np.mean([results[job] for job in each], axis=0) for key, each in jobs.items()}
    table(["data", "training budget", *LINES], [[*key, *mean] for key, mean in means.items()])
    if args.figure:
        curves = {title: np.array([means[title, budget] for budget in args.budgets]) for title in groups}
        draw(curves, args.budgets, args.figure)
