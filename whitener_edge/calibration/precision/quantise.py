"""One calibration, and the INT8 graphs that come from it. It serves any kind of network."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.calibration.precision.cpu_graph import cpu_graph
from whitener_edge.calibration.precision.half import in_half
from whitener_edge.calibration.precision.layers import LayerPlan
from whitener_edge.calibration.precision.ranges import candidate_ranges
from whitener_edge.calibration.precision.rounding import round_weights
from whitener_edge.calibration.precision.statistics import Statistics, work_on
from whitener_edge.calibration.precision.tensorrt_graph import suits_tensorrt, tensorrt_graph
from whitener_edge.errors import ExportError
from whitener_edge.runtime.backends.onnx_runtime import open_session
from whitener_edge.runtime.graphs.builder import CORE_INPUT, LARGEST_WEIGHT
from whitener_edge.runtime.manifest import Target

_NEGLIGIBLE_ERROR = 1e-7  # 70 dB
_WORK_PER_TRIAL = 1.5e10  # multiplications: a larger network is tried on fewer examples
_FEWEST_TRIED = 8
_MOST_SEARCHED = 64  # tensors: with more, no single one matters enough to pay for the time
_MOST_WORK_IN_FLOAT = 2 / 3


class Calibration:
    """Keeps, tensor by tensor, the range that brings the result closest to FP32's.

    `examples` are inputs of the core graph, in mixed order. `too_large` is as for `in_half`.
    The first `float_layers` are never quantised.
    """

    def __init__(
        self,
        core: onnx.ModelProto,
        examples: Sequence[Array],
        too_large: Collection[str],
        report: Callable[[float], None],
        float_layers: int = 0,
    ) -> None:
        plan = self._plan = LayerPlan(core)
        if not plan.layers:
            raise ExportError("the model has no convolution to quantise; use --precision fp16")
        statistics = Statistics(plan, examples)
        self._work, self._too_large = work_on(plan, examples[0]), too_large
        self._weights = {
            target: {
                name: round_weights(layer, statistics.moments.get(name), largest)
                for name, layer in list(plan.layers.items())[float_layers:]
                if target == "cpu" or suits_tensorrt(plan, layer)
            }
            for target, largest in (("cpu", LARGEST_WEIGHT), ("tensorrt", 127))
        }
        self._tried = examples[
            : max(_FEWEST_TRIED, int(_WORK_PER_TRIAL / sum(self._work.values())))
        ]
        self._references = self._outputs(core, "cpu")

        sources = dict.fromkeys(
            name for name in plan.range_source.values() if name not in plan.bounds
        )
        self._candidates = {name: candidate_ranges(statistics, name) for name in sources}
        methods = next(iter(self._candidates.values()), {})
        self.psnr_by_method = {
            method: self._psnr(dict.fromkeys(sources, method)) for method in methods
        }
        best = max(self.psnr_by_method, key=self.psnr_by_method.__getitem__, default="")
        self._report = report
        self._methods = self._searched(dict.fromkeys(sources, best), "cpu")

    @property
    def tensors_by_method(self) -> dict[str, int]:
        return dict(Counter(self._methods.values()))

    def graphs(self, target: Target) -> Iterator[tuple[onnx.ModelProto, list[str]]]:
        """Graphs to try in turn, each with the labels of the layers that it leaves in float.

        The second has ranges searched again for `target`. Then the most sensitive layers go back
        to float one by one, until too little INT8 would be left.
        """
        quantised = list(self._weights[target])
        yield self._graph(target, self._methods, quantised), []
        methods = self._searched(self._methods, target)
        if methods != self._methods:
            yield self._graph(target, methods, quantised), []
        quantised.sort(key=lambda name: self._psnr(methods, target, [name]))
        allowed = _MOST_WORK_IN_FLOAT * sum(self._work.values())
        for count in range(1, len(quantised)):
            floats, rest = quantised[:count], quantised[count:]
            if sum(self._work[name] for name in floats) > allowed:
                return
            labels = [self._plan.layers[name].label for name in floats]
            yield self._graph(target, methods, rest), labels

    def _searched(self, methods: dict[str, str], target: Target) -> dict[str, str]:
        """Try each method on each tensor: some need their extremes, and others fine steps."""
        if len(self._candidates) > _MOST_SEARCHED:
            return methods
        best = self._psnr(methods, target)
        for done, (name, candidates) in enumerate(self._candidates.items(), 1):
            for method in [each for each in candidates if each != methods[name]]:
                if (score := self._psnr(methods | {name: method}, target)) > best:
                    best, methods = score, methods | {name: method}
            self._report(done / len(self._candidates))
        return methods

    def _graph(
        self, target: Target, methods: Mapping[str, str], layers: Collection[str]
    ) -> onnx.ModelProto:
        spans = self._plan.bounds | {
            name: self._candidates[name][way] for name, way in methods.items()
        }
        ranges = {name: spans[source] for name, source in self._plan.range_source.items()}
        weights = {name: self._weights[target][name] for name in layers}
        if target == "cpu":
            return cpu_graph(self._plan, ranges, weights)
        graph = tensorrt_graph(self._plan, ranges, weights)
        # A Q/DQ pair and its convolution must have one type, so FP16 is for all or for none.
        return graph if self._too_large else in_half(graph, ())

    def _psnr(
        self, methods: Mapping[str, str], target: Target = "cpu", layers: Collection[str] = ()
    ) -> float:
        outputs = self._outputs(
            self._graph(target, methods, layers or self._weights[target]), target
        )
        errors = [np.mean((a - b) ** 2) for a, b in zip(outputs, self._references, strict=True)]
        # The cube root is a compromise. A mean of dB would hide one ruined picture, and a mean
        # error would ignore the quiet ones.
        roots = np.cbrt(np.add(errors, _NEGLIGIBLE_ERROR))
        return float(-30 * np.log10(roots.mean()))

    def _outputs(self, model: onnx.ModelProto, target: Target) -> list[Array]:
        session = open_session(model, target=target)
        return [session.run(None, {CORE_INPUT: example})[0] for example in self._tried]
