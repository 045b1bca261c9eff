"""Each private or deprecated API beside its public replacement, in CPU time on one thread.

python benchmarks/private.py        the present ONNX exporter needs `pip install onnxscript`
"""

import statistics
import subprocess
import sys
import time
import timeit

import numpy as np
import torch
from scipy.signal import butter, sosfilt
from scipy.signal._sosfilt import _sosfilt

from stream_uap.models.external.program import is_tensor_operator
from stream_uap.models.networks.eegnet import EEGNet

CHANNELS, TIMES, CHUNK = 22, 256, 10
EXPORT = f"""
import io, time, warnings, torch
from stream_uap.models.networks.eegnet import EEGNet
warnings.simplefilter("ignore")
network, trial = EEGNet({CHANNELS}, {TIMES}, 2).eval(), torch.zeros(1, {CHANNELS}, {TIMES})
torch.optim.Adam(network.parameters())  # loads what training has loaded by the time it exports
for _ in range(2):
    started = time.process_time()
    torch.onnx.export(network, (trial,), io.BytesIO(), dynamo={{}}, verbose=False)
    print(time.process_time() - started)
"""


def seconds(work, number):
    return min(timeit.repeat(work, timer=time.process_time, number=number, repeat=7)) / number


def seconds_after_sleep(work):
    """As a live node meets it: once every 40 ms, with cold caches."""
    times = []
    for _ in range(75):
        time.sleep(0.04)
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return statistics.median(times)


def exporter(*, present):
    """The first export of a process, imports included, and each later one."""
    done = subprocess.run([sys.executable, "-c", EXPORT.format(present)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return [float(line) for line in done.stdout.split()[-2:]]


def band_pass():
    sos, data = butter(4, (4, 40), "bandpass", fs=250, output="sos"), np.ones((CHUNK, CHANNELS), np.float32)
    private, public = np.zeros((CHANNELS, len(sos), 2)), np.zeros((len(sos), 2, CHANNELS))
    return (
        seconds_after_sleep(lambda: _sosfilt(sos, data.T.astype(np.float64, order="C"), private)),
        seconds_after_sleep(lambda: sosfilt(sos, data, axis=0, zi=public)),
    )


def moving_average():
    live, averaged = (
        [t for t in EEGNet(CHANNELS, TIMES, 2).state_dict().values() if t.is_floating_point()]
        for _ in range(2)
    )
    age = torch.tensor(5.0)

    def private():
        moves = torch._foreach_sub(live, averaged)
        torch._foreach_div_(moves, age)
        torch._foreach_add_(averaged, moves)

    def public():
        for mean, weight in zip(averaged, live, strict=True):
            mean.addcdiv_(weight - mean, age)

    return seconds(private, 500), seconds(public, 500)


def operator_check():
    return (
        seconds(lambda: torch._C._dispatch_has_kernel("aten::conv2d"), 2000),
        seconds(lambda: is_tensor_operator("conv2d", "default"), 2000),
    )


def torchscript():
    """No public call turns TorchScript into a program. Tracing to ONNX is public, but gives no gradients."""
    from torch._export.converter import TS2EPConverter

    trial = torch.zeros(1, CHANNELS, TIMES)
    script = torch.jit.trace(EEGNet(CHANNELS, TIMES, 2).eval(), trial)
    private = seconds(lambda: TS2EPConverter(script, (trial,)).convert(), 1)
    try:
        return private, seconds(lambda: torch.export.export(script, (trial,)), 1)
    except ValueError:
        return private, None


def main():
    torch.set_num_threads(1)
    first, later = zip(exporter(present=False), exporter(present=True), strict=True)
    rows = {
        "tracing ONNX exporter, for a command's first defence": first,
        "the same, for each further defence": later,
        "`_sosfilt`, for each live chunk, after a sleep": band_pass(),
        "`torch._foreach_*`, for each training step": moving_average(),
        "`torch._C._dispatch_has_kernel`, for each kind of operator": operator_check(),
        "`torch._export`, for a TorchScript file": torchscript(),
    }
    print("| API | private | public |\n|---|---|---|")
    for name, times in rows.items():
        shown = ("refused" if time is None else f"{1000 * time:.3g} ms" for time in times)
        print(f"| {name} | {' | '.join(shown)} |")


if __name__ == "__main__":
    main()
