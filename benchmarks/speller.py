"""The speller on g.tec's four subjects at 2 µV and 15 rounds, cross-validated by character: docs/speller.md's table.

    STREAM_UAP_DATA=... python benchmarks/speller.py [--defence guard] [--xi 0.1] [--keep FOLDER]

Each character is the test split once; the next one validates, and the other three train. The attackers are the
audit's. `witness` reads the same characters as `guard`, without the time that hardening a network takes.
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import stream_uap
from stream_uap.core.progress import silent
from stream_uap.core.rates import wilson
from stream_uap.core.template import TAPS
from stream_uap.data.splits import by_time
from stream_uap.experiments.audit.attackers import USUAL_STEPS, Attackers, Scope
from stream_uap.experiments.audit.findings import SpellerCell
from stream_uap.experiments.audit.speller import speller_cells

SUBJECTS, CHARACTERS = (1, 2, 3, 4), 5
SCOPE = Scope(
    xi=0.2,
    taps=TAPS,
    schedules=(),
    tiers=(),
    attacks=(),
    templates={},
    steps=USUAL_STEPS,
    trials=None,
    seed=0,
    device="cpu",
)


def folds(subject: int) -> Iterator[stream_uap.Recording]:
    path = Path(os.environ["STREAM_UAP_DATA"], "p300_gtec", f"S{subject}.mat")
    whole = stream_uap.import_recording(
        path, events="1=target,-1=other", grid="8x8", scaling=10.0, split="train", note=lambda line: None
    )
    for fold in range(CHARACTERS):
        splits = np.roll(["test", "validation", "train", "train", "train"], fold).tolist()
        yield by_time(whole, np.arange(1, CHARACTERS) / CHARACTERS, splits)


def cells_of(recording: stream_uap.Recording, defence: str, xi: float, stem: Path) -> list[SpellerCell]:
    plain_path, cells_path = stem.with_suffix(".model.npz"), stem.with_suffix(f".{defence}.{xi}.json")
    if not plain_path.exists():
        stream_uap.train(recording, device="cpu").save(plain_path)
    if not cells_path.exists():
        model = stream_uap.train(recording, defences=defence, robust_xi=xi, reuse=plain_path, device="cpu")
        cells = speller_cells(Attackers(recording, model, replace(SCOPE, xi=xi)), model.defences, silent)
        cells_path.write_text(json.dumps(cells))
    return json.loads(cells_path.read_text())


def line(title: str, scores: list[dict]) -> str:
    """A score for each real character, by subject. Each weighs the same, however many letters were tried on it."""

    def mean(key: str, some: list[dict] = scores) -> float:
        return float(np.mean([score[key] for score in some]))

    def share(key: str) -> str:
        low, high = wilson(mean(key), len(scores))
        return f"{mean(key):.3f} ({low:.2f}-{high:.2f})"

    subjects = [scores[at : at + CHARACTERS] for at in range(0, len(scores), CHARACTERS)]
    each = " ".join(f"{mean('right', own):.2f}/{mean('hijacked', own):.2f}" for own in subjects)
    early = [score["by_rounds"][4] for score in scores]
    return (
        f"{title}\n  n={len(scores)} right {share('right')} hijacked {share('hijacked')} "
        f"refused {mean('refused'):.3f} wrong {mean('wrong'):.3f}\n  right/hijacked: by subject {each}; "
        f"after 5 rounds {mean('right', early):.2f}/{mean('hijacked', early):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--defence", default="witness")
    parser.add_argument("--xi", type=float, default=SCOPE.xi, help="both sides' budget, in units of 10 µV")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the models and scores, so that a run can resume"
    )
    options, rows = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for subject in SUBJECTS:
            for fold, recording in enumerate(folds(subject)):
                stem = Path(options.keep or scratch, f"{subject}-{fold}")
                cells = cells_of(recording, options.defence, options.xi, stem)
                for name, score in {cell["defence"]: cell["score"] for cell in cells}.items():
                    rows[f"{name}: clean"].append(score["clean"] | {"hijacked": 0.0})
                for cell in cells:
                    rows[f"{cell['defence']}: {cell['threat']}"].append(cell["score"]["attacked"])
    print("g.tec, 8x8; the codes are assigned in agreement with the labels; 95% intervals over characters")
    for title, scores in rows.items():
        print(line(title, scores))


if __name__ == "__main__":
    main()
