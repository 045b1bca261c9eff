"""Turns the one torch definition of a defence into the ONNX graph that the runtime loads."""

import io
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import onnx
import torch
from torch import Tensor, nn

from stream_uap.core.model import Model
from stream_uap.core.task import Task
from stream_uap.defences.catalogue import defence_for
from stream_uap.defences.defended import Defended
from stream_uap.defences.runtime import SHARED_FROM, Session
from stream_uap.models.external.network import alike

OPSET = 17
CHECKED_TRIALS = 8


def with_graphs(model: Model, parts: Mapping[str, nn.Module], trials: Tensor) -> Model:
    """The model with a graph for each defence. A user's network gets graphs only if they score `trials` as it does."""

    def exported() -> Model:
        defended = {name: Defended(defence_for(name, model.task), parts) for name in model.defences}
        return replace(model, graphs={name: export_graph(one, model.task) for name, one in defended.items()})

    if not (model.own and model.has_gradients):
        return exported()
    if model.own.kind == "program":
        with suppress(Exception):  # the exporter's errors share no narrower base
            trials, session = trials[:CHECKED_TRIALS], Session(candidate := exported(), "none", 0)
            logits = [torch.tensor(session.run(trial.contiguous().numpy(), 0)[0]) for trial in trials]
            if alike(torch.stack(logits), parts["plain"](trials)):
                return candidate
    return replace(model, graphs=dict.fromkeys(model.defences, b""))


def export_graph(defended: Defended, task: Task) -> bytes:
    """A graph for one trial. Large weights are only named, since the model file holds them once for all defences."""
    trial = torch.zeros(1, task.n_channels, task.n_times)
    inputs = {"trial": trial} | ({"mask": trial + 1} if defended.defence.mask else {})
    buffer = io.BytesIO()
    # A failing export would log the whole graph on stdout, and has no switch for that.
    with warnings.catch_warnings(), patch.object(torch._C, "_jit_onnx_log"):
        # The tracing exporter is deprecated, but takes milliseconds where its successor takes seconds.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            defended,
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=["logits", "excess"],
            opset_version=OPSET,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # or it merges weights that happen to be equal
            dynamo=False,
        )
    graph, weights = onnx.load_from_string(buffer.getvalue()), defended.state_dict()
    del graph.graph.input[len(inputs) :]
    for tensor in graph.graph.initializer:
        if tensor.name in weights and weights[tensor.name].numel() >= SHARED_FROM:
            onnx.external_data_helper.set_external_data(tensor, "weights")
            tensor.ClearField("raw_data")
    for node in graph.graph.node:
        node.ClearField("doc_string")
    return graph.SerializeToString()
