"""Each of the gate's checks catches the harm that it is there for, where mean PSNR does not."""

import cv2
import numpy as np
import pytest
from onnx import TensorProto, helper

from whitener_edge.calibration.gates.denoiser import DenoiserGate
from whitener_edge.export.precisions import graphs_at_each_precision
from whitener_edge.runtime.graphs.builder import CORE_INPUT, CORE_OUTPUT, GraphBuilder
from whitener_edge.runtime.manifest import SizeRule

LEVEL, RED = np.float32(1 / 255), np.float32([0, 0, 1])


def core(change):
    graph = GraphBuilder("test")
    graph.add("Identity", change(graph.add, CORE_INPUT), output=CORE_OUTPUT)
    ends = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, "h", "w", 3))
        for name in (CORE_INPUT, CORE_OUTPUT)
    )
    return graph.model(*([end] for end in ends))


HARMS = {
    "": lambda add, x: x,
    "colour cast": lambda add, x: add("Add", x, np.float32([0, 0, 0.7]) * LEVEL),
    "banding": lambda add, x: add("Mul", add("Round", add("Div", x, LEVEL)), LEVEL),
    # Only the last frame has values this bright.
    "PSNR, worst frame": lambda add, x: add("Min", x, np.float32(250 / 255)),
}


@pytest.mark.parametrize("check", HARMS)
def test_a_harm_fails_its_own_check(phantom, check):
    frames = [phantom.noisy(number).clip(0, 240) for number in range(6)]
    frames[-1][:, ::6] = 255
    gate = DenoiserGate(core(HARMS[""]), SizeRule(block=1, multiple=1, reach=0), frames, [], 48)
    failed = {row.check for row in gate("it", core(HARMS[check]), "cpu") if not row.passed}
    assert check in failed if check else not failed
    assert "PSNR, mean" not in failed


def test_the_gate_sees_fp16_round_between_layers(phantom):
    def offset_and_back(add, x):
        planes, same = (
            add("Transpose", x, perm=[0, 3, 1, 2]),
            np.eye(3, dtype="f4")[..., None, None],
        )
        for offset in (50, -50):  # near 50, FP16 has steps of 8 levels
            planes = add("Conv", planes, same, np.full(3, offset, np.float32))
        return add("Transpose", planes, perm=[0, 2, 3, 1])

    exact = core(offset_and_back)
    gate = DenoiserGate(exact, SizeRule(block=1, multiple=1, reach=0), [phantom.noisy(0)], [], 48)
    rows = graphs_at_each_precision(exact, "fp16", [], [], gate, lambda *_: None).rows
    assert {"PSNR, mean", "banding"} <= {row.check for row in rows if not row.passed}


def test_a_few_false_spots_fail_though_psnr_does_not_see_them(phantom):
    def dotted(add, x):
        """A reddish dot around each pixel that has one rare colour."""
        green_and_red = add("Slice", x, [1], [3], [3])
        distance = add("Abs", add("Sub", green_and_red, np.float32([100, 165]) * LEVEL))
        rare = add("Less", add("ReduceMax", distance, [3]), np.float32(LEVEL / 2))
        seeds = add("Transpose", add("Cast", rare, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        dots = add("MaxPool", seeds, kernel_shape=[3, 3], pads=[1] * 4)
        return add(
            "Add", x, add("Mul", add("Transpose", dots, perm=[0, 2, 3, 1]), 14 * LEVEL * RED)
        )

    frame = np.full((384, 384, 3), (80, 110, 160), np.uint8)
    frame[20::60, 20::60] = (80, 100, 165)
    gate = DenoiserGate(core(HARMS[""]), SizeRule(block=1, multiple=1, reach=1), [frame], [], 48)
    failed = [row.check for row in gate("it", core(dotted), "cpu") if not row.passed]
    assert failed == ["strengthened specks"]


def test_more_false_spots_under_noise_fail(phantom):
    def blurred_by(side):
        def blurred(add, x):
            planes = add("Transpose", x, perm=[0, 3, 1, 2])
            planes = add("AveragePool", planes, kernel_shape=[side] * 2, pads=[side // 2] * 4)
            return add("Transpose", planes, perm=[0, 2, 3, 1])

        return core(blurred)

    rule, frames = SizeRule(block=1, multiple=1, reach=3), [phantom.clean(0)]
    for first, second, passes in ((7, 3, False), (3, 7, True)):
        rows = DenoiserGate(blurred_by(first), rule, frames, [], 48)(
            "it", blurred_by(second), "cpu"
        )
        assert [row.passed for row in rows if row.check == "false spots"] == [passes]


def test_a_slight_blur_fails_on_spots(phantom):
    def blurred(add, x):
        kernel = np.tile(np.float32(np.outer(*2 * [[1, 6, 1]]) / 64), (3, 1, 1, 1))
        planes = add("Pad", add("Transpose", x, perm=[0, 3, 1, 2]), [0, 0, 1, 1] * 2, mode="edge")
        return add("Transpose", add("Conv", planes, kernel, group=3), perm=[0, 2, 3, 1])

    smooth = [cv2.GaussianBlur(phantom.clean(0), (0, 0), 2)]
    gate = DenoiserGate(core(HARMS[""]), SizeRule(block=1, multiple=1, reach=1), smooth, [], 48)
    assert [row.check for row in gate("it", core(blurred), "cpu") if not row.passed] == [
        "spot contrast lost"
    ]
