"""Running a wrapped graph with torch operations, so that the wrapping is written only once.

The core is a single `Network` node, which stands for the torch module that was trained.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from whitener_edge.errors import BackendError
from whitener_edge.networks.catalogue import ARCHITECTURES, network_with
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.graphs.builder import (
    CORE_INPUT,
    GraphBuilder,
    attributes_of,
    constants_of,
)
from whitener_edge.runtime.manifest import Precision

_TYPES = {
    onnx.TensorProto.UINT8: torch.uint8,
    onnx.TensorProto.INT32: torch.int32,
    onnx.TensorProto.FLOAT: torch.float32,
}
# Torch takes the constants of these operations as Python numbers. Others go on the device.
_PLAIN_ARGUMENTS = (
    "Clip",
    "DequantizeLinear",
    "Pad",
    "QuantizeLinear",
    "Reshape",
    "Resize",
    "Slice",
)


def network_core(bundle: Bundle, precision: Precision) -> onnx.ModelProto:
    architecture = bundle.manifest.architecture
    if architecture not in ARCHITECTURES:
        raise BackendError(
            f"the torch backend runs only whitener-edge's own networks, and {bundle.name} holds a "
            "module of yours, whose code is not in the bundle; use tensorrt or onnxruntime"
        )
    weights = [numpy_helper.from_array(array, name) for name, array in bundle.weights().items()]
    graph = GraphBuilder("network")
    ends = bundle.core("fp32", "tensorrt").graph
    graph.add(
        "Network", CORE_INPUT, output=ends.output[0].name, weights=weights, precision=precision
    )
    return graph.model(ends.input, ends.output)


class TorchGraph:
    def __init__(
        self, model: onnx.ModelProto, device: str, learning: nn.Module | None = None
    ) -> None:
        """If `learning` is given, each `Network` node runs it instead of the stored weights."""
        constants = constants_of(model)
        self._outputs = [tensor.name for tensor in model.graph.output]
        self._steps: list[tuple[Callable[..., Tensor], list[Any], str]] = []
        for node in model.graph.node:
            plain = node.op_type in _PLAIN_ARGUMENTS
            arguments = [
                name
                if name not in constants
                else constants[name].tolist()
                if plain
                else torch.tensor(constants[name], device=device)
                for name in filter(None, node.input)
            ]
            operation: Callable[..., Tensor] = (
                learning
                if learning and node.op_type == "Network"
                else _operation(node.op_type, attributes_of(node), device)
            )
            self._steps.append((operation, arguments, node.output[0]))
        self._last_use = {
            name: step for step, node in enumerate(model.graph.node) for name in node.input
        }

    def __call__(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        values = dict(inputs)
        for step, (operation, arguments, output) in enumerate(self._steps):
            values[output] = operation(*(values[a] if isinstance(a, str) else a for a in arguments))
            for name in {each for each in arguments if isinstance(each, str)}:
                if self._last_use[name] == step and name not in self._outputs:
                    del values[name]
        return {name: values[name] for name in self._outputs}


def _operation(name: str, attributes: dict[str, Any], device: str) -> Callable[..., Tensor]:
    if name == "Network":
        weights = {each.name: numpy_helper.to_array(each) for each in attributes["weights"]}
        network = network_with({name: torch.tensor(array) for name, array in weights.items()})
        return _for_inference(network.to(device), half=attributes["precision"] == b"fp16")
    half_a_level = torch.tensor(0.5, device=device)
    operations: dict[str, Callable[..., Tensor]] = {
        "Abs": torch.abs,
        "Add": torch.add,
        "Cast": lambda x: x.to(_TYPES[attributes["to"]]),
        "Ceil": torch.ceil,
        "Clip": torch.clamp,
        "Concat": lambda *parts: torch.cat(parts, attributes["axis"]),
        "Conv": lambda x, kernel: _strided_product(x, kernel, attributes["strides"][0]),
        "DequantizeLinear": lambda x, scale, _: x * scale,
        "Div": torch.div,
        "Floor": torch.floor,
        "Gather": lambda x, places: x.index_select(attributes["axis"], places.flatten()).unflatten(
            attributes["axis"], places.shape
        ),
        "GridSample": lambda x, places: functional.grid_sample(
            x, places, padding_mode="border", align_corners=False
        ),
        "Identity": lambda x: x,
        "MatMul": torch.matmul,
        "Max": torch.maximum,
        "Min": torch.minimum,
        "Mul": torch.mul,
        "Pad": lambda x, pads: _padded(x, pads, attributes["mode"] == b"reflect"),
        "Pow": torch.pow,
        "QuantizeLinear": lambda x, scale, _: (
            half_a_level.add(x, alpha=1 / scale).clamp_(0, 255).byte()
        ),
        "ReduceMax": torch.amax,
        "ReduceSum": torch.sum,
        "Reshape": torch.reshape,
        "Resize": lambda x, shape: functional.interpolate(x, shape[2:], mode="bilinear"),
        "Round": torch.round,
        "Sign": torch.sign,
        "Slice": _sliced,
        "Softsign": functional.softsign,
        "Sub": torch.sub,
        "Transpose": lambda x: x.permute(attributes["perm"]),
    }
    return operations[name]


def _sliced(
    tensor: Tensor,
    starts: list[int],
    ends: list[int],
    axes: Sequence[int] = (0, 1),
    steps: Sequence[int] = (1, 1),
) -> Tensor:
    slices = dict(zip(axes, map(slice, starts, ends, steps), strict=True))
    return tensor[tuple(slices.get(axis, slice(None)) for axis in range(tensor.ndim))]


def _padded(tensor: Tensor, pads: list[int], reflect: bool) -> Tensor:
    for axis, size in enumerate(tensor.shape):
        before, after = pads[axis :: tensor.ndim]
        if before or after:
            places, last = torch.arange(-before, size + after, device=tensor.device), size - 1
            inside = last - (last - places.abs()).abs() if reflect else places.clamp(0, last)
            tensor = tensor.index_select(axis, inside)
    return tensor


def _strided_product(plane: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """Convolve one plane in full FP32. cuDNN would use TF32, too coarse for deep frames."""
    side = kernel.shape[-1]
    windows = plane[:, 0].unfold(1, side, stride).unfold(2, side, stride).flatten(3)
    return (windows @ kernel.flatten(1).T).permute(0, 3, 1, 2)


class _ConvWithRelu(nn.Module):
    """One cuDNN kernel in place of three: the convolution, its bias and the ReLU."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, features: Tensor) -> Tensor:
        conv: Any = self.conv
        features = features.to(conv.weight.dtype, memory_format=torch.channels_last)
        return torch.cudnn_convolution_relu(
            features, conv.weight, conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups
        )


class _Pointwise(nn.Module):
    """A 1x1 convolution as a matrix product, whose kernel adds the bias too."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self._weight, self._bias = conv.weight.detach().flatten(1), conv.bias

    def forward(self, features: Tensor) -> Tensor:
        product = functional.linear(features.permute(0, 2, 3, 1), self._weight, self._bias)
        return product.permute(0, 3, 1, 2)


class _ChannelsLastShuffle(nn.Module):
    """Torch's own pixel shuffle leaves channels first, which slows whatever follows."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self._factor = factor

    def forward(self, features: Tensor) -> Tensor:
        parts = features.permute(0, 2, 3, 1).unflatten(3, (-1, self._factor, self._factor))
        pixels: Tensor = parts.permute(0, 1, 4, 2, 5, 3).contiguous().flatten(3, 4).flatten(1, 2)
        return pixels.permute(0, 3, 1, 2)


def _is_pointwise(conv: nn.Conv2d) -> bool:
    return (conv.kernel_size, conv.stride, conv.padding, conv.groups) == ((1, 1), (1, 1), (0, 0), 1)


def _for_inference(network: nn.Module, half: bool) -> Callable[[Tensor], Tensor]:
    network.to(memory_format=torch.channels_last)
    for parameter in network.parameters() if half else ():
        parameter.data = parameter.data.half()  # buffers belong to the pixel path, and stay FP32
    for chain in [each for each in network.modules() if isinstance(each, nn.Sequential)]:
        for place in range(len(chain) - 1):
            conv = chain[place]
            if (
                isinstance(conv, nn.Conv2d)
                and isinstance(chain[place + 1], nn.ReLU)
                and conv.weight.is_cuda
            ):
                chain[place], chain[place + 1] = _ConvWithRelu(conv), nn.Identity()
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.PixelShuffle):
            network.set_submodule(name, _ChannelsLastShuffle(layer.upscale_factor))
        elif isinstance(layer, nn.Conv2d) and _is_pointwise(layer) and not name.endswith(".conv"):
            network.set_submodule(name, _Pointwise(layer))

    @torch.no_grad()
    def run(noisy: Tensor) -> Tensor:
        with torch.autocast(noisy.device.type, torch.float16, enabled=half, cache_enabled=False):
            denoised: Tensor = network(noisy)
        return denoised

    return run
