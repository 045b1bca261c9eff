"""Runs a benchmark's independent jobs side by side, one thread each, and keeps their results in a file."""

import argparse
import json
import os
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path


def arguments(description, seeds, more=lambda parser: None):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="what benchmarks/reference.py wrote")
    parser.add_argument("results", type=Path, help="a JSON-lines file; jobs that it holds are not run again")
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    more(parser)
    return parser.parse_args()


def run(work, jobs, args):
    """{job: work(folder, *job)}"""
    lines = args.results.read_text().splitlines() if args.results.exists() else []
    results = {tuple(job): result for job, result in map(json.loads, lines)}
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    pool = ProcessPoolExecutor(args.workers, get_context("spawn"), warnings.simplefilter, ("ignore",))
    with pool, args.results.open("a") as file:
        pending = {pool.submit(work, args.folder, *job): job for job in jobs if job not in results}
        for future in as_completed(pending):
            results[pending[future]] = future.result()
            print(json.dumps([pending[future], future.result()]), file=file, flush=True)
    return results


def table(headings, rows):
    print("\n| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |"
        )
