"""ONNX Runtime, and a user's classifier that exists only as an ONNX graph. Nothing here needs torch."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

INPUT_TYPES = {"tensor(double)": np.float64, "tensor(float16)": np.float16}


class Graph:
    """A graph on one thread. `weights` are those that it only names."""

    def __init__(self, graph: bytes, weights: Mapping[str, np.ndarray]) -> None:
        # ONNX Runtime reports home unless this is set before its import.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self.graph, self._weights = graph, [ort.OrtValue.ortvalue_from_numpy(a) for a in weights.values()]
        options.add_external_initializers(list(weights), self._weights)
        self.session: Any = ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxFile(Graph):
    """Takes a batch of any size, whatever size the graph was made for, and gives its floating-point outputs."""

    def __init__(self, graph: bytes) -> None:
        super().__init__(graph, {})
        inputs = self.session.get_inputs()
        if len(inputs) != 1:
            raise ValueError(f"it takes {len(inputs)} inputs, but must take the trials alone")
        self._name, self._type = inputs[0].name, INPUT_TYPES.get(inputs[0].type, np.float32)
        self.shape = tuple(n if isinstance(n, int) and n > 0 else None for n in inputs[0].shape)

    def __call__(self, x: np.ndarray) -> list[np.ndarray]:
        size = (self.shape and self.shape[0]) or 1
        groups = np.resize(x, (-(-len(x) // size), size, *x.shape[1:])).astype(self._type, copy=False)
        runs = [self.session.run(None, {self._name: group}) for group in groups]
        return [
            np.concatenate([np.atleast_1d(part) for part in parts])[: len(x)]
            for parts in zip(*runs, strict=True)
            if isinstance(parts[0], np.ndarray) and parts[0].dtype.kind == "f"
        ]
