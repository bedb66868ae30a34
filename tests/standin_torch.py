"""A stand-in for `torch.cuda`, so that the torch backend's own code runs on the CPU."""

from contextlib import contextmanager, nullcontext

import numpy as np
import standin
import torch

from whitener_edge.networks import replay
from whitener_edge.runtime.backends import torch_cuda


class Stream:
    def __init__(self, device=None, priority=0):
        pass

    def synchronize(self):
        pass

    def wait_stream(self, stream):
        pass


def install(monkeypatch):
    recording = []

    class CUDAGraph:
        def replay(self):
            self._work()

    @contextmanager
    def graph(cuda_graph, stream, capture_error_mode):
        cuda_graph._work = recording.pop()
        yield

    def noting_the_work(self, work, real=replay.Replay.__init__):
        recording.append(work)
        real(self, work)

    def as_tensor(array, device):
        stated = array.__cuda_array_interface__
        (rows, row_bytes), (pitch, _) = stated["shape"], stated["strides"]
        memory = standin.memory_at(stated["data"][0], (rows - 1) * pitch + row_bytes)
        return torch.from_numpy(np.ndarray(stated["shape"], np.uint8, memory, 0, stated["strides"]))

    cuda = {
        "is_available": lambda: True,
        "Stream": Stream,
        "current_stream": Stream,
        "stream": nullcontext,
        "CUDAGraph": CUDAGraph,
        "graph": graph,
    }
    for name, value in cuda.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch, "as_tensor", as_tensor)
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    monkeypatch.setattr(replay.Replay, "__init__", noting_the_work)
    monkeypatch.setattr(torch_cuda, "_DEVICE", "cpu:0")
