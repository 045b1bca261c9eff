"""Small classifiers as researchers write them, and their own scores to compare with."""

import json
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

from stream_uap.defences.runtime import Session
from stream_uap.models.training.trials import trials_of


class Net(nn.Module):
    """`before` brings its input to (batch, channels, times), and `after` changes its logits."""

    def __init__(self, n_chans=8, n_times=128, n_outputs=2, before=None, after=None):
        super().__init__()
        self.before, self.after = before, after
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.layers = nn.Sequential(
                nn.Conv1d(n_chans, 16, 9, padding=4),
                nn.BatchNorm1d(16),
                nn.ELU(),
                nn.AvgPool1d(8),
                nn.Dropout(0.25),
                nn.Flatten(),
                nn.Linear(16 * (n_times // 8), n_outputs),
            )

    def forward(self, x):
        logits = self.layers(self.before(x) if self.before else x)
        return self.after(logits) if self.after else logits


def windows(recording, split="test"):
    trials = trials_of(recording, split, torch.device("cpu"))
    return trials.windows().contiguous(), trials.labels


def trained(module, recording, steps=80):
    x, labels = windows(recording, "train")
    weights, optimiser = 1 / labels.bincount(), torch.optim.Adam(module.train().parameters(), 1e-2)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        for rows in torch.randint(len(x), (steps, 64)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(module(x[rows]), labels[rows], weights).backward()
            optimiser.step()
    return module.eval()


def our_logits(model, x):
    session = Session(model, "none", 0)
    return torch.tensor(np.array([session.run(trial.numpy(), 0)[0] for trial in x]))


def logged(path):
    """The clean decision of the defence `none` on each trial of a log."""
    events = map(json.loads, Path(path).read_text().splitlines())
    return [event["clean"]["none"]["predicted"] for event in events if "onset" in event]


def save_pt2(module, example, path):
    with warnings.catch_warnings(action="ignore"):
        torch.export.save(torch.export.export(module, (example,)), path)


def save_onnx(module, example, path):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (example,), path, dynamo=False)
