"""How a study scales with workers, or its memory with cells. The data is simulated.

python benchmarks/study.py            one local worker against two; needs two idle cores
python benchmarks/study.py --memory   peak memory of the driver and its worker, for 100 and 2,000 cells
"""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from stream_uap.study.run import run_study
from stream_uap.study.tally import Study

DATA = """
[data.MI]
source = "simulated"
subjects = [1, 2]
options = { paradigm = "mi", trials = 80 }
"""
SCALING = """
[train]
steps = 450
[table.attacks]
method = ["none", "noise", "tlm"]
schedule = "locked"
figures = []
"""
MEMORY = """
[train]
steps = 1
[table.budgets]
fold = 1
method = "noise"
xi = {budgets}
seed = {seeds}
figures = []
"""


def run(table: str, workers: int) -> tuple[Study, float, list[float]]:
    """The seconds include loading the data and starting the workers. Peaks: the driver's, a worker's."""
    driver, peaks = psutil.Process(), [0.0, 0.0]

    def watch(tally: Study) -> None:
        if tally.done.total() % 20 == 0:
            sizes = [
                driver.memory_info().rss,
                max((own.memory_info().rss for own in driver.children()), default=0),
            ]
            peaks[:] = [max(peak, size / 2**20) for peak, size in zip(peaks, sizes, strict=True)]

    with tempfile.TemporaryDirectory() as folder:
        (recipe := Path(folder, "recipe.toml")).write_text(DATA + table)
        started = time.perf_counter()
        tally = run_study(recipe, Path(folder, "out"), workers=workers, device="cpu", watch=watch)
        if tally.failed:
            raise SystemExit(tally.first_failure)
        return tally, time.perf_counter() - started, peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--memory", action="store_true")
    if parser.parse_args().memory:
        for seeds in (1, 20):
            budgets = [step / 100 for step in range(50)]
            tally, _, peaks = run(MEMORY.format(budgets=budgets, seeds=list(range(seeds))), 1)
            print(f"{tally.cells:5} cells: driver {peaks[0]:.0f} MiB, worker {peaks[1]:.0f} MiB")
        return
    times = {}
    for workers in (2, 1):  # in this order, whatever the first run leaves warm favours the single worker
        tally, times[workers], _ = run(SCALING, workers)
        print(
            f"{workers} at once: {tally.done['victim']} victims, {tally.cells} cells, {times[workers]:.1f} s"
        )
    print(f"two workers are {times[1] / times[2]:.2f}x as fast as one")


if __name__ == "__main__":
    main()
