"""`DenoiseOp` in real Holoscan applications."""

import numpy as np
import pytest

from whitener_edge import Denoiser

holoscan = pytest.importorskip("holoscan", reason="needs Holoscan")


def played(messages, between=lambda operator, count: None, **options):
    from whitener_edge.holoscan import DenoiseOp

    received, waiting = [], list(messages)

    class Source(holoscan.core.Operator):
        def setup(self, spec):
            spec.output("out")

        def compute(self, op_input, op_output, context):
            op_output.emit(waiting.pop(0), "out")

    class Receiver(holoscan.core.Operator):
        def setup(self, spec):
            spec.input("in")

        def compute(self, op_input, op_output, context):
            received.append(op_input.receive("in"))
            between(self.fragment.denoise, len(received))

    class App(holoscan.core.Application):
        def compose(self):
            count = holoscan.conditions.CountCondition(self, len(waiting))
            self.denoise = DenoiseOp(self, **options)
            self.add_flow(Source(self, count, name="source"), self.denoise)
            self.add_flow(self.denoise, Receiver(self, name="receiver"))

    App().run()
    return received


def test_plain_frames_give_the_sdks_stream(denoise, pictures):
    np.testing.assert_equal(
        list(map(np.asarray, played(pictures))), list(map(denoise.stream(), pictures))
    )


def test_a_map_keeps_its_other_tensors(pictures):
    messages = [{"video": each, "mask": each[..., 0].copy()} for each in pictures]
    with Denoiser(channels="rgb") as denoise:
        stream = denoise.stream()
        for given, got in zip(
            messages, played(messages, denoiser=denoise, tensor="video"), strict=True
        ):
            assert np.array_equal(got["video"], stream(given["video"]))
            assert np.array_equal(got["mask"], given["mask"])


def test_the_strength_can_change_while_it_runs(pictures):
    def switch_off(operator, count):
        operator.denoiser.strength = float(count < 3)

    results = [each[""] for each in played([{"": each} for each in pictures], switch_off)]
    assert not np.array_equal(results[0], pictures[0])
    assert np.array_equal(results[-1], pictures[-1])


def test_a_map_of_several_tensors_needs_a_name(pictures):
    with pytest.raises(Exception, match="tensor="):
        played([{"left": pictures[0], "right": pictures[1]}])
