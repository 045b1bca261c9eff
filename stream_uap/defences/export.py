"""Turns the one torch definition of a defence into the ONNX graph that the runtime loads."""

import io
import warnings

import onnx
import torch

from stream_uap.core.task import Task
from stream_uap.defences.defended import Defended
from stream_uap.defences.runtime import SHARED_FROM

OPSET = 17


def export_graph(defended: Defended, task: Task) -> bytes:
    """A graph for one trial. Large weights are only named, since the model file holds them once for all defences."""
    trial = torch.zeros(1, task.n_channels, task.n_times)
    inputs = {"trial": trial} | ({"mask": trial + 1} if defended.defence.mask else {})
    buffer = io.BytesIO()
    with warnings.catch_warnings():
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
            dynamo=False,
        )
    graph, weights = onnx.load_from_string(buffer.getvalue()), defended.state_dict()
    for tensor in graph.graph.initializer:
        if tensor.name in weights and weights[tensor.name].numel() >= SHARED_FROM:
            onnx.external_data_helper.set_external_data(tensor, "weights")
            tensor.ClearField("raw_data")
    for node in graph.graph.node:
        node.ClearField("doc_string")
    return graph.SerializeToString()
