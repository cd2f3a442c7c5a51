"""A surrogate as the bytes that native/model reads. docs/format.md describes them."""

import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from amsrecord._base.checks import Array, listing
from amsrecord._schema.names import INPUTS, OUTPUTS
from amsrecord._stats.fieldstats import FieldStats, varies
from amsrecord._stats.stats import Stats
from amsrecord._stats.transforms import DEFAULTS
from amsrecord.errors import ArgumentError

MAGIC, VERSION = b"AMSMODEL", 1

_LINEAR = 0
# Each activation's number in the file, and its parameters.
_ACTIVATIONS: dict[type[nn.Module], Callable[[Any], tuple[float, ...]]] = {
    nn.ReLU: lambda _: (1, 0, 0),
    nn.LeakyReLU: lambda layer: (1, layer.negative_slope, 0),
    nn.ELU: lambda layer: (2, layer.alpha, 0),
    nn.Sigmoid: lambda _: (3, 0, 0),
    nn.SiLU: lambda _: (4, 0, 0),
    nn.Tanh: lambda _: (5, 0, 0),
    nn.GELU: lambda layer: (7 if layer.approximate == "tanh" else 6, 0, 0),
    nn.Softplus: lambda layer: (8, layer.beta, layer.threshold),
}
_WITHOUT_EFFECT = (nn.Identity, nn.Dropout)


class Gate(NamedTuple):
    threshold: float
    low: Array  # the box of the normalised inputs
    high: Array
    region_weights: Tensor
    region_biases: Tensor


def encode(members: nn.ModuleList, stats: Stats, gate: Gate) -> bytes:
    inputs, outputs = stats[INPUTS], stats[OUTPUTS]
    counts = len(inputs.names), len(outputs.names), len(members)
    parts = [struct.pack("<3Id", *counts, gate.threshold)]
    for place, column in enumerate(_columns(inputs, inputs.scale)):
        parts += column, struct.pack("<2d", gate.low[place], gate.high[place])
    for place, column in enumerate(_columns(outputs, outputs.scale * varies(outputs))):
        base = outputs.residuals[place] if outputs.residuals else ""
        parts += column, struct.pack("<I", inputs.names.index(base) + 1 if base else 0)
    networks = [list(_layers(member, f"members[{n}]")) for n, member in enumerate(members)]
    networks.append([_linear(gate.region_weights, gate.region_biases, "the gate")])
    for layers in networks:
        parts += struct.pack("<I", len(layers)), *layers
    body = b"".join(parts)
    return MAGIC + struct.pack("<IIQ", VERSION, zlib.crc32(body), len(body)) + body


def _columns(field: FieldStats, scale: Array) -> Iterator[bytes]:
    for place, name in enumerate(field.names):
        transform, text = field.transforms[place] if field.transforms else None, name.encode()
        kind = list(DEFAULTS).index(transform.name) + 1 if transform else 0
        numbers = transform.parameter if transform else 0, field.shift[place], scale[place]
        yield struct.pack(f"<I{len(text) + 1}sI3d", len(text) + 1, text, kind, *numbers)


def _layers(module: Any, where: str) -> Iterator[bytes]:
    kind = type(module)  # exactly, since a subclass may compute anything
    if kind is nn.Sequential:
        for place, layer in enumerate(module):
            yield from _layers(layer, f"{where}[{place}]")
    elif kind is nn.Linear:
        yield _linear(module.weight, module.bias, where)
    elif kind in _ACTIVATIONS:
        yield struct.pack("<I2f", *_ACTIVATIONS[kind](module))
    elif kind not in _WITHOUT_EFFECT:
        kinds: list[type] = [nn.Linear, *_ACTIVATIONS, *_WITHOUT_EFFECT]
        known = listing((own.__name__ for own in kinds), 20)
        raise ArgumentError(
            f"{where} is a {kind.__name__}, and the C evaluator takes only a Sequential of "
            f"{known}. Build the member of those, or write TorchScript with save()"
        )
    if _is_altered(module):
        raise ArgumentError(
            f"{where} has a hook or a forward of its own, which the C evaluator cannot run: "
            "remove it"
        )


def _is_altered(module: nn.Module) -> bool:
    own = vars(module)  # torch has no public way to list hooks
    return "forward" in own or any(own.get(f"_forward_{k}") for k in ("hooks", "pre_hooks"))


def _linear(weight: Tensor, bias: Tensor | None, where: str) -> bytes:
    if weight.dtype != torch.float32:
        raise ArgumentError(
            f"{where} has {weight.dtype}, and the C evaluator runs networks in float32: call "
            "surrogate.float(), and calibrate it again"
        )
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    values = torch.cat([bias[None], weight.T]).numpy(force=True)
    return struct.pack("<2I", _LINEAR, len(weight)) + values.astype("<f4").tobytes()
