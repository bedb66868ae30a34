"""The interface of a backend. It runs graphs on named tensors, and knows no denoising."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import Precision, Target

Tensors = Mapping[str, Array | DeviceArray]
# A loaded graph, called as `program(inputs, outputs)`. It fills the output tensors. Each tensor is
# contiguous and has as many bytes as the graph expects. Threads may share a program.
Program = Callable[[Tensors, Tensors], None]


class Backend(ABC):
    name: str
    device: str
    target: Target  # which of a bundle's graphs it takes
    supported: tuple[Precision, ...]
    # The order in which `auto` tries the precisions, fastest first. It is fixed, not timed, so that
    # the machine's load cannot change the picture.
    preferred: tuple[Precision, ...]
    rearranges_bytes = False  # it can pad and transpose uint8, which is quicker than floats
    loads_slowly = False  # loading a graph may take minutes

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def core(self, bundle: Bundle, precision: Precision) -> onnx.ModelProto:
        return bundle.core(precision, self.target)

    @abstractmethod
    def load(self, model: onnx.ModelProto) -> Program: ...

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array | DeviceArray:
        """Return a tensor on the backend's device, which programs can use with no transfer."""
        return np.zeros(shape, dtype)

    def close(self) -> None:  # noqa: B027
        """Cancel any load that is in progress."""


def shape_and_type(tensor: onnx.ValueInfoProto) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    stated = tensor.type.tensor_type
    shape = tuple(side.dim_value for side in stated.shape.dim)
    return shape, onnx.helper.tensor_dtype_to_np_dtype(stated.elem_type)
