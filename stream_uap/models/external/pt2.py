"""Reads what `torch.export.save` wrote.

`torch.export.load` is not used: it unpickles parts of the archive and evaluates the text of its guards and sizes.
The graph is JSON and the tensors are plain bytes, and nothing else is needed.
"""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from stream_uap.core.archive import check_size
from stream_uap.core.errors import InputError
from stream_uap.models.external.program import Argument, Interpreter, Program, Step, alias, operator_for

Json = dict[str, Any]

# The numbers of torch's export schema.
DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32", 8: "float64"}
DTYPES |= {10: "complex64", 11: "complex128", 12: "bool"}
MEMORY_FORMATS = {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format"}
ENUMS = {"as_scalar_type": DTYPES, "as_memory_format": MEMORY_FORMATS, "as_layout": {7: "strided"}}
POSITIONAL = 1
PLAIN = ("as_int", "as_ints", "as_bool", "as_bools", "as_string", "as_strings", "as_floats")
CHECKS = ("_assert", "sym_constrain_range")


def read_pt2(file: Path | BinaryIO) -> Interpreter:
    try:
        with zipfile.ZipFile(file) as archive:
            check_size(sum(info.file_size for info in archive.infolist()), "it")
            return _read(archive, archive.namelist()[0].partition("/")[0]).eval()
    except InputError:
        raise
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"it is damaged, or not what torch.export.save writes in a current PyTorch ({error})"
        ) from error


def _read(archive: zipfile.ZipFile, root: str) -> Interpreter:
    module = json.loads(archive.read(f"{root}/models/model.json"))["graph_module"]
    stored: dict[str, tuple[str, Json]] = {}
    for kind in ("weights", "constants"):
        config = json.loads(archive.read(f"{root}/data/{kind}/model_{kind}_config.json"))["config"]
        stored |= {
            name: (f"{root}/data/{kind}/{entry['path_name']}", entry) for name, entry in config.items()
        }
    tensors: dict[str, Tensor] = {}
    parameters, inputs, aliases = [], [], []
    for spec in module["signature"]["input_specs"]:
        ((kind, about),) = spec.items()
        if kind == "user_input":
            inputs.append(about["arg"]["as_tensor"]["name"])
        elif kind != "constant_input":
            # Names of one length, so that none is part of another.
            tensors[name := f"t{len(tensors):05}"] = _tensor(archive, *stored[about[f"{kind}_name"]])
            aliases.append(alias(Argument("result", name), _local(about["arg"]["name"])))
            if kind == "parameter" and tensors[name].is_floating_point():
                parameters.append(name)
    if len(inputs) != 1:
        raise InputError(f"it takes {len(inputs)} inputs, but must take the trials alone")
    meta = module["graph"]["tensor_values"][inputs[0]]
    outputs = [spec.get("user_output", {}).get("arg", {}) for spec in module["signature"]["output_specs"]]
    program = Program(
        input=_local(inputs[0]),
        shape=tuple(size.get("as_int") for size in meta["sizes"]),
        dtype=DTYPES[meta["dtype"]],
        parameters=tuple(parameters),
        buffers=tuple(name for name in tensors if name not in parameters),
        steps=(*aliases, *_steps(module["graph"])),
        outputs=tuple(_argument(output).value for output in outputs if "as_tensor" in output),
    )
    return Interpreter(program, tensors)


def _tensor(archive: zipfile.ZipFile, member: str, entry: Json) -> Tensor:
    if entry["use_pickle"]:
        raise InputError("it holds pickled objects, such as quantised weights; export a plain float model")
    meta, data = entry["tensor_meta"], bytearray(archive.read(member))
    dtype = getattr(torch, DTYPES[meta["dtype"]])
    sizes, strides = ([n["as_int"] for n in meta[key]] for key in ("sizes", "strides"))
    flat = torch.frombuffer(data, dtype=dtype) if data else torch.zeros(0, dtype=dtype)
    tensor = flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"])
    check_size(tensor.nbytes, "it")
    return tensor.clone(memory_format=torch.contiguous_format)


def _local(name: str, scope: str = "") -> str:
    return f"{scope}/{name}"


def _steps(graph: Json, scope: str = "") -> Iterator[Step]:
    for number, node in enumerate(graph["nodes"]):
        name = node["target"].removeprefix("torch.ops.aten.").removeprefix("_operator.")
        if name.startswith(CHECKS):
            continue
        given = {one["name"]: one["arg"] for one in node["inputs"]}
        results = [result for output in node["outputs"] for result in _names(_argument(output, scope))]
        if name.endswith("wrap_with_set_grad_enabled"):
            yield from _inlined([one["arg"] for one in node["inputs"]], results, scope, f"{scope}/{number}")
            continue
        operator_for(name)
        if given.get("training") == {"as_bool": True} and "as_tensor" in given.get("running_mean", {}):
            raise InputError("it was exported in training mode; call .eval() before torch.export.export")
        arguments = [(one, _argument(one["arg"], scope)) for one in node["inputs"]]
        positional = tuple(value for one, value in arguments if one["kind"] == POSITIONAL)
        named = {one["name"]: value for one, value in arguments if one["kind"] != POSITIONAL}
        yield Step(name, positional, named, tuple(results))


def _inlined(given: list[Json], results: list[str], outer: str, inner: str) -> Iterator[Step]:
    """A `no_grad` block as ordinary steps, so that it hides no gradient from an attacker."""
    body = given[1]["as_graph"]["graph"]
    for source, target in zip(given[2:], body["inputs"], strict=True):
        yield alias(_argument(source, outer), _argument(target, inner).value)
    yield from _steps(body, inner)
    for output, result in zip(body["outputs"], results, strict=False):
        yield alias(_argument(output, inner), result)


def _names(argument: Argument) -> list[str]:
    return [item.value or "" for item in (argument.items if argument.kind == "list" else [argument])]


def _argument(union: Json, scope: str = "") -> Argument:
    ((tag, value),) = union.items()
    match tag:
        case "as_none":
            return Argument("plain")
        case "as_name":
            return Argument("result", _local(value, scope))
        case "as_tensor":
            return Argument("result", _local(value["name"], scope))
        case "as_tensors":
            return Argument("list", items=tuple(_argument({"as_tensor": one}, scope) for one in value))
        case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
            return _argument(value, scope)
        case "as_sym_ints" | "as_sym_floats" | "as_sym_bools" | "as_optional_tensors":
            return Argument("list", items=tuple(_argument(one, scope) for one in value))
        case "as_float":
            return Argument("float", repr(float(value)))
        case "as_complex":
            return Argument("complex", repr(complex(float(value["real"]), float(value["imag"]))))
        case "as_device":
            return Argument("device")
    if tag in ENUMS:
        return Argument("torch", ENUMS[tag][value])
    if tag not in PLAIN:
        raise InputError(f"it passes an operator a {tag.removeprefix('as_')}, which is not supported")
    return Argument("plain", value)
