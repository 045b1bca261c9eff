"""What a decision of `Decoder` with `guard` costs: under each attacker, and an hour into a stream.

    python benchmarks/decoder.py [--minutes 60] [--cpu-time]

22 simulated channels at 250 Hz in chunks of 10, EEGNet. A decision's time is that of the whole push that gives it.
There are five trials a second; in the last row one with every chunk, so that no push is free for the alarm.
"""

import argparse
import time
from itertools import islice

import numpy as np
import psutil

import stream_uap
from stream_uap.core.chunk import Cue
from stream_uap.core.jammer import Jammer
from stream_uap.core.schedule import SCHEDULES, Schedule
from stream_uap.core.template import Budget
from stream_uap.data.simulate import simulate

CHUNK, SPACING = 10, 50
ATTACK_MINUTES = 1.5
TARGET_MS = {50: 1.0, 99: 2.0}


def jammer_for(task, name):
    """At the raw tap, which is where a decoder's microvolts come from."""
    width = task.n_times // 2 if name == "inside" else task.n_times
    schedule = Schedule(name, parts=3 if name == "rotate" else 1)
    values = np.random.default_rng(0).uniform(-0.4, 0.4, (task.n_channels, schedule.parts * width))
    template = stream_uap.Template(values, task, Budget(0.4), schedule, tap="raw", microvolts=20.0)
    return Jammer(template, ch_names=task.ch_names, sfreq=task.sfreq)


def stream(recording, jammer, spacing):
    """Chunks without end, each with its onsets. The jammer sees every twentieth, so that its copies fit between."""
    for chunk in recording.chunks("all", 100 * spacing, loop=True):
        onsets = range(-(-chunk.start // spacing) * spacing, chunk.stop, spacing)
        seen = tuple(Cue(at // (20 * spacing), at, 0) for at in onsets if at % (20 * spacing) == 0)
        data = jammer.push(chunk._replace(cues=seen)).data if jammer else chunk.data
        for low in range(0, len(data), CHUNK):
            start = chunk.start + low
            yield data[low : low + CHUNK], [at for at in onsets if start <= at < start + CHUNK]


def measure(decoder, chunks, minutes, clock):
    """The milliseconds of each push that decided, those of the slowest other, and whether the alarm was raised."""
    deciding, idle, alarm = [], 0.0, False
    for samples, onsets in islice(chunks, round(minutes * 60 * decoder.task.sfreq / CHUNK)):
        before = clock()
        decisions = decoder.push(samples, onsets)
        taken = 1000 * (clock() - before)
        if decisions:
            deciding.append(taken)
            alarm |= decisions[-1].alarm
        else:
            idle = max(idle, taken)
    return deciding, idle, alarm


def report(title, deciding, idle, alarm):
    figures = {rank: np.percentile(deciding, rank) for rank in TARGET_MS}
    verdict = "met" if all(figures[rank] < most for rank, most in TARGET_MS.items()) else "MISSED"
    memory = psutil.Process().memory_info().rss / 2**20
    print(
        f"{title:26}{len(deciding):10}{figures[50]:8.2f}{figures[99]:8.2f}{idle:12.2f}"
        f"{'yes' if alarm else 'no':>7}{memory:9.1f}  {verdict}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=60, help="of the long stream")
    parser.add_argument("--cpu-time", action="store_true", help="leave out what other processes take")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    recording = simulate("mi", sfreq=250, trials=100)
    model = stream_uap.train(recording, defences="guard", steps=10, device="cpu")

    def start(attacker, spacing=SPACING):
        jammer = attacker and jammer_for(recording.task, attacker)
        return stream_uap.Decoder(model, "guard"), stream(recording, jammer, spacing)

    print(f"{'':26}{'decisions':>10}{'p50 ms':>8}{'p99 ms':>8}{'other, max':>12}{'alarm':>7}{'RSS MB':>9}")
    for attacker in (None, *(name for name in SCHEDULES if name != "epoch")):
        report(attacker or "no attacker", *measure(*start(attacker), ATTACK_MINUTES, clock))
    decoder, chunks = start("flip")
    for part in (1, 2, 3, 4):
        title = f"flip, up to minute {part * arguments.minutes / 4:g}"
        report(title, *measure(decoder, chunks, arguments.minutes / 4, clock))
    report("loop, 25 trials a second", *measure(*start("loop", CHUNK), ATTACK_MINUTES, clock))
    print(f"target: p50 under {TARGET_MS[50]:g} ms and p99 under {TARGET_MS[99]:g} ms")


if __name__ == "__main__":
    main()
