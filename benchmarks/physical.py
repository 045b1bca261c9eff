"""What each physical limit costs an attacker of EEGNet at the raw tap, and what crafting for it wins back."""

import numpy as np
from jobs import arguments, run, table
from reference import MI, P300

import stream_uap
from stream_uap.attacks.request import Request
from stream_uap.experiments.crafter import Crafter
from stream_uap.experiments.evaluator import Evaluator

# MI at its usual budget is lost whatever the limit, so it gets less.
TASKS = {MI: {"xi": "2uV"}, P300[0]: {"xi": "2uV", "schedule": "locked"}}
ERRORS = ({"gain_error": 0.5}, {"clock_error": 0.1}, {"missing": 0.25})
DRAWS = 4


def attacked(folder, name, seed):
    recording = stream_uap.load_recording(folder / f"{name}.rec.npz")
    model = stream_uap.train(recording, seed=seed, device="cpu")
    crafter, evaluator = Crafter(recording, model, "cpu"), Evaluator(recording, model)

    def crafted(**options):
        return crafter.craft(Request(tap="raw", seed=seed, **TASKS[name], **options))

    def left(template, stream="attacked", **errors):
        schedule = template.schedule.changed(**errors)
        jammers = (evaluator.jammer(template, schedule, seed=DRAWS * seed + draw) for draw in range(DRAWS))
        return evaluator.score(jammers)["defences"]["none"][stream]["balanced_accuracy"]

    free, three = crafted(), ("C3", "Cz", "C4") if name == MI else recording.task.ch_names[:3]
    found = {"no attack": left(free, "clean"), "no limit": left(free)}
    found["one source, learnt"] = left(crafted(pattern="learnt"))
    found["one source, even"] = left(crafted(pattern="even"))
    found["one source on three electrodes"] = left(crafted(pattern="learnt", channels=three))
    for errors in ERRORS:
        title = "{} {}".format(*next(iter(errors.items())))
        found |= {title: left(free, **errors), f"{title}, allowed for": left(crafted(**errors))}
    return found


if __name__ == "__main__":
    args = arguments(__doc__, seeds=3)
    seeds = range(args.seeds)
    results = run(attacked, [(name, seed) for seed in seeds for name in TASKS], args)
    rows = [
        [title, *(np.mean([results[name, seed][title] for seed in seeds]) for name in TASKS)]
        for title in results[MI, 0]
    ]
    table(["balanced accuracy", *TASKS], rows)
