"""Running the same GPU work again and again as one CUDA graph."""

from collections.abc import Callable
from threading import Lock

import torch

_WARM_UP_CALLS = 3
_recording = Lock()  # torch records one CUDA graph at a time


class Replay:
    """Calls `work` on the current stream. It must read and write the same tensors every time."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        # Torch reuses streams from a pool. Callers rarely use the high-priority pool, so this
        # stream is free.
        self._stream = torch.cuda.Stream(priority=-1)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def recorded(self) -> "Replay":
        """Call `work` until it is recorded. Several threads may each record one."""
        with _recording:
            while self._graph is None:
                self()
        return self

    def __call__(self) -> None:
        if self._calls < _WARM_UP_CALLS:
            # Libraries choose kernels and allocate on their first calls, which a graph cannot hold.
            self._calls += 1
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._work()
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._graph is None:
            graph = torch.cuda.CUDAGraph()
            # Other threads may go on using the GPU meanwhile.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._work()
            self._graph = graph
        self._graph.replay()
