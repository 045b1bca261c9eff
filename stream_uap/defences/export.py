"""Turns the one torch definition of a defence into the ONNX graph that the runtime loads."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from stream_uap.core.model import Model
from stream_uap.core.task import Task
from stream_uap.defences.defended import Defended
from stream_uap.defences.restore import restore
from stream_uap.defences.runtime import SHARED_FROM, Session
from stream_uap.models.external.network import alike
from stream_uap.models.networks.network import Network

CHECKED_TRIALS = 8


class _HandedOn(Network):
    """Stands in for a user's ONNX file, to which the runtime gives the trial."""

    def forward(self, x: Tensor) -> Tensor:
        return x


def with_graphs(model: Model, trials: Tensor) -> Model:
    """The model with a graph for each defence. A user's code gets one only if it scores `trials` as torch does."""
    return replace(
        model, graphs={name: _graph(model, name, trials[:CHECKED_TRIALS]) for name in model.defences}
    )


def _graph(model: Model, name: str, trials: Tensor) -> bytes:
    parts, defended = model.parts[name], restore(model, name)
    own = [
        model.own_steps[part]
        for part in parts
        if part in model.own_steps and getattr(defended, part).does("forward")
    ]
    if not model.has_gradients:
        defended.add_module(parts[-1], _HandedOn())
    if not own and not (model.own and model.has_gradients):
        return export_graph(defended, model.task)
    if all(step.stored and not step.random for step in own) and not (
        model.own and model.own.kind == "module"
    ):
        with suppress(Exception):  # the exporter's errors share no narrower base
            graph = export_graph(defended, model.task)
            ours, theirs = (_scores(replace(model, graphs={name: one}), name, trials) for one in (graph, b""))
            if alike(ours, theirs):
                return graph
    return b""


def _scores(model: Model, name: str, trials: Tensor) -> Tensor:
    session = Session(model, name, 0)
    return torch.tensor(
        np.array([np.append(*session.run(trial.contiguous().numpy(), 0)) for trial in trials])
    )


def export_graph(defended: Defended, task: Task) -> bytes:
    """A graph for one trial. Large weights are only named, since the model file holds them once for all defences."""
    import onnx  # it takes half a second, for which an audit's start need not wait

    from stream_uap.models.external.tracing import traced

    trial = torch.zeros(1, task.n_channels, task.n_times)
    inputs = {"trial": trial} | ({"mask": trial + 1} if hasattr(defended, "mask") else {})
    graph, weights = traced(defended, inputs, ["logits", "excess"]), defended.state_dict()
    del graph.graph.input[len(inputs) :]
    for tensor in graph.graph.initializer:
        if tensor.name in weights and weights[tensor.name].numel() >= SHARED_FROM:
            onnx.external_data_helper.set_external_data(tensor, "weights")
            tensor.ClearField("raw_data")
    for node in graph.graph.node:
        node.ClearField("doc_string")
    return graph.SerializeToString()
