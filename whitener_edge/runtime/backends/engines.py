"""Building TensorRT engines, on 10.13 to 11 and on TensorRT-RTX. Building needs no pycuda."""

import logging
import re
from functools import cache
from threading import Event, Lock
from typing import Any

import onnx

from whitener_edge.errors import BackendError
from whitener_edge.extras import import_if_installed, missing_extra
from whitener_edge.runtime.backends.cuda_driver import Gpu
from whitener_edge.runtime.backends.engine_cache import EngineCache
from whitener_edge.runtime.graphs.rewriting import with_fp32_scales

_log = logging.getLogger(__name__)
_OLDEST = (10, 13)
# Failures that depend on the moment, and not on the graph.
_MAY_PASS = re.compile(r"memory|alloc|cuda (runtime|driver|error)|no reason given", re.IGNORECASE)
_building = Lock()  # two builds at once would spoil each other's kernel timings


def import_tensorrt() -> Any:
    for name in ("tensorrt", "tensorrt_rtx"):
        if trt := import_if_installed(name):
            version = tuple(map(int, re.findall(r"\d+", trt.__version__)))
            if name == "tensorrt" and version < _OLDEST:
                raise BackendError(f"TensorRT is {trt.__version__}; upgrade it to 10.13 or later")
            return trt
    raise missing_extra("tensorrt", "the tensorrt backend", "TensorRT")


@cache
def _logger(trt: Any) -> Any:
    """Return one shared logger. TensorRT keeps the first one, and reports errors only to it."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            _log.debug("TensorRT: %s", message)
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                self.errors = [*self.errors[:3], " ".join(message.split())]

    return Logger()


def _monitor(trt: Any, cancelled: Event) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, *_: object) -> None: ...
        def phase_finish(self, *_: object) -> None: ...
        def step_complete(self, *_: object) -> bool:
            return not cancelled.is_set()

    return Monitor()


class Engines:
    """Provides the engine for a graph: from the cache if possible, or else newly built."""

    def __init__(self, gpu: Gpu) -> None:
        self.trt = import_tensorrt()
        self.cache = EngineCache(f"{self.trt.__name__} {self.trt.__version__} on {gpu}")
        self.cancelled = Event()
        self._logger = _logger(self.trt)
        self.is_rtx = self.trt.__name__ == "tensorrt_rtx"

    def load(self, graph: bytes) -> tuple[Any, Any]:
        """Return the engine, and the runtime, which must stay alive as long as the engine."""
        name, runtime = f"{self.cache.name_for(graph)}.engine", self.trt.Runtime(self._logger)
        stored = self.cache.read(name)
        if stored is None or (engine := runtime.deserialize_cuda_engine(stored)) is None:
            built = self._build_unless_known_to_fail(graph)
            engine = self.checked(runtime.deserialize_cuda_engine(built), "load its engine")
            self.cache.write(name, built)
        return engine, runtime

    def _build_unless_known_to_fail(self, graph: bytes) -> bytes:
        """A build can take minutes to fail, so a failure that would repeat is kept in the cache."""
        name = f"{self.cache.name_for(graph)}.failed"
        if cause := self.cache.read(name):
            raise BackendError(
                f"{cause.decode()} (in an earlier build; "
                f"delete {self.cache.folder / name} to try again)"
            )
        _log.warning("building a TensorRT engine, which can take minutes the first time")
        try:
            return self._build_with_either_scales(graph)
        except BackendError as error:
            if not (self.cancelled.is_set() or _MAY_PASS.search(str(error))):
                self.cache.write(name, str(error).encode())
            raise

    def _build_with_either_scales(self, graph: bytes) -> bytes:
        """TensorRT 10.16 has refused FP16 scales on an Orin (NVIDIA/TensorRT issue 4832)."""
        try:
            return self.build(graph, for_this_gpu=True)
        except BackendError as error:
            wider = with_fp32_scales(onnx.load_model_from_string(graph))
            if wider is None or self.cancelled.is_set() or _MAY_PASS.search(str(error)):
                raise
            _log.warning("%s; trying again with the scales in FP32", error)
            return self.build(wider.SerializeToString(), for_this_gpu=True)

    def build(self, graph: bytes, for_this_gpu: bool) -> bytes:
        """The graph's own types set the precision, which works in every TensorRT version."""
        trt = self.trt
        with _building:
            self._logger.errors = []
            builder = trt.Builder(self._logger)
            typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
            network = builder.create_network(typed)
            parser = trt.OnnxParser(network, self._logger)
            self.checked(parser.parse(graph), "read the model")

            config = builder.create_builder_config()
            # TF32 has 11 bits of precision, too few for deep frames.
            config.clear_flag(trt.BuilderFlag.TF32)
            config.progress_monitor = monitor = _monitor(trt, self.cancelled)
            profile = builder.create_optimization_profile()
            for tensor in map(network.get_input, range(network.num_inputs)):
                profile.set_shape(tensor.name, tensor.shape, tensor.shape, tensor.shape)
            config.add_optimization_profile(profile)
            timings, timings_name = None, f"{self.cache.name_for(b'')}.timings"
            if not self.is_rtx:
                timings = config.create_timing_cache(self.cache.read(timings_name) or b"")
                config.set_timing_cache(timings, False)
            elif for_this_gpu:
                config.num_compute_capabilities = 1
                config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)

            built = self.checked(
                builder.build_serialized_network(network, config), "build an engine"
            )
            del monitor  # the monitor had to stay alive during the build
            if timings is not None:
                self.cache.write(timings_name, bytes(timings.serialize()))
            return bytes(built)

    def new_context(self, engine: Any, graph: bytes) -> tuple[Any, ...]:
        """Return an execution context, followed by objects that must stay alive with it."""
        if not self.is_rtx:
            return (self.checked(engine.create_execution_context(), "start its engine"),)
        # TensorRT-RTX compiles its kernels at this point, so they are cached instead of timings.
        config, name = engine.create_runtime_config(), f"{self.cache.name_for(graph)}.kernels"
        kernels, stored = config.create_runtime_cache(), self.cache.read(name)
        known = stored is not None and kernels.deserialize(stored)
        config.set_runtime_cache(kernels)
        config.cuda_graph_strategy = self.trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        context = self.checked(engine.create_execution_context(config), "start its engine")
        if not known:
            self.cache.write(name, bytes(kernels.serialize()))
        return context, config, kernels

    def checked(self, result: Any, action: str) -> Any:
        if result is None or result is False:
            reasons, self._logger.errors = self._logger.errors, []
            raise BackendError(
                f"TensorRT cannot {action}: {next(iter(reasons), 'no reason given')}"
            )
        return result
