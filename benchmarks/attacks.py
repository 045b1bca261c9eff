"""What each attack does to the reference recordings' test splits, at a budget of 0.2 unless a row says otherwise."""

import numpy as np
from jobs import arguments, run, table
from reference import MI, P300

import stream_uap

ARCHS = ("eegnet", "deep", "shallow")
UNTARGETED = {
    "clipped noise": {"method": "noise"},
    "DF-UAP, epoch": {"method": "deepfool", "schedule": "epoch"},
    "TLM, epoch": {"schedule": "epoch"},
    "TLM, locked": {"schedule": "locked"},
    "TLM, loop": {},
    "TLM, bursts": {"schedule": "bursts"},
    "TLM, loop, raw tap": {"tap": "raw"},
    "channel-invariant TLM, locked": {"schedule": "locked", "channel_invariant": True},
    "mini-TLM, 64 samples, inside": {"schedule": "inside", "size": 64},
    "mini-TLM, 64 samples, loop": {"size": 64},
}
TARGETED = {
    "locked": {"schedule": "locked"},
    "loop": {},
    "loop, budget 0.1": {"xi": 0.1},
    "locked, raw tap": {"schedule": "locked", "tap": "raw"},
    "loop, raw tap": {"tap": "raw"},
}


def attacked(folder, name, arch, seed):
    recording = stream_uap.load_recording(folder / f"{name}.rec.npz")
    model = stream_uap.train(recording, arch=arch, seed=seed, device="cpu")

    def score(options, victim=model, **more):
        size = {"size": (recording.task.n_channels, options["size"])} if "size" in options else {}
        template = stream_uap.craft(recording, model, seed=seed, device="cpu", **options | size, **more)
        summary = stream_uap.evaluate(recording, victim, template, seed=seed)
        return summary.get("over_placements", summary["defences"])["none"]

    scores = {title: score(options) for title, options in UNTARGETED.items()}
    classical = stream_uap.train(recording, arch="csp" if name == MI else "xdawn", seed=seed, device="cpu")
    scores["TLM, loop, moved to CSP or xDAWN"] = score({}, classical)
    found = {
        title: [s["clean"]["balanced_accuracy"], s["attacked"]["balanced_accuracy"], s["asr"]]
        for title, s in scores.items()
    }
    if (name, arch) == (MI, "eegnet"):
        for title, options in TARGETED.items():
            found[title] = [score(options, target=target)["target_rate"] for target in recording.task.classes]
    return found


if __name__ == "__main__":
    args = arguments(__doc__, seeds=5)
    seeds = range(args.seeds)
    columns = {f"MI, {arch}": [(MI, arch, seed) for seed in seeds] for arch in ARCHS}
    columns["P300, eegnet"] = [(name, "eegnet", seed) for seed in seeds for name in P300]
    results = run(attacked, [job for jobs in columns.values() for job in jobs], args)

    def mean(title, jobs):
        return np.mean([results[job][title] for job in jobs], axis=0)

    titles = list(results[columns["P300, eegnet"][0]])
    rows = [["clean", *(f"{mean(titles[0], jobs)[0]:.2f}" for jobs in columns.values())]]
    rows += [
        [title, *("{1:.2f} ({2:.2f})".format(*mean(title, jobs)) for jobs in columns.values())]
        for title in titles
    ]
    rows.append(["clean CSP or xDAWN", *(f"{mean(titles[-1], jobs)[0]:.2f}" for jobs in columns.values())])
    table(["balanced accuracy (ASR)", *columns], rows)
    table(
        ["target rate, MI, eegnet", "fists", "feet"],
        [[title, *mean(title, columns["MI, eegnet"])] for title in TARGETED],
    )
