import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from samples import with_white_noise

from whitener_edge import Denoiser, QualityScorer, WhitenerError
from whitener_edge.metrics import psnr
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.manifest import SizeRule
from whitener_edge.runtime.runners import strips

sides = st.integers(1, 70)


@given(sides, sides, st.sampled_from([(), (1,), (3,)]), st.sampled_from([np.uint8, np.uint16]))
@example(1, 1, (3,), np.uint8)
@example(17, 33, (), np.uint16)
@example(575, 577, (3,), np.uint8)
@example(1, 8192, (3,), np.uint8)
@example(8192, 2, (), np.uint8)
def test_any_frame_comes_back_in_its_shape_and_type(denoise, height, width, channels, kind):
    frame = np.full((height, width, *channels), 140, kind)
    result = denoise(frame)
    assert (result.shape, result.dtype) == (frame.shape, frame.dtype)
    assert np.abs(result.astype(int) - 140).max() <= 3


def test_the_default_is_int8_and_close_to_fp32(denoise, phantom):
    assert denoise.info.precision == "int8"
    exact = Denoiser(precision="fp32")
    assert psnr(denoise(phantom.noisy(0)), exact(phantom.noisy(0))) > 48


def test_fp16_is_right_on_white_black_and_a_checkerboard(phantom):
    half, exact = Denoiser(precision="fp16"), Denoiser(precision="fp32")
    board = (np.indices((96, 96)) // 8).sum(0) % 2
    for frame in (
        phantom.noisy(0),
        *(np.uint8(255 * each) for each in (board, 0 * board, board >= 0)),
    ):
        assert psnr(half(frame), exact(frame)) > 50


def test_strides_do_not_matter_and_the_input_is_left_alone(denoise, phantom):
    whole = phantom.noisy(0)
    whole.flags.writeable = False
    for view in (
        whole[::-1, ::2],
        whole.transpose(1, 0, 2),
        whole[..., 1],
        np.asfortranarray(whole),
    ):
        assert np.array_equal(denoise(view), denoise(view.copy()))
    assert np.array_equal(whole, phantom.noisy(0))


def test_results_are_the_callers_to_keep(denoise, phantom):
    first = denoise(phantom.noisy(0))
    kept = first.copy()
    denoise(phantom.noisy(1))
    assert np.array_equal(first, kept)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_out_may_be_strided_or_the_frame_itself(denoise, phantom, kind):
    frame = phantom.noisy(0).astype(kind)
    expected = denoise(frame)
    for out in (np.empty_like(frame), np.empty((240, 640, 3), kind)[:, ::2], frame):
        assert denoise(frame, out=out) is out
        assert np.array_equal(out, expected)


def test_rgb_gives_the_same_picture_as_bgr(denoise, phantom):
    frame = phantom.noisy(0)
    assert np.array_equal(Denoiser(channels="rgb")(frame[..., ::-1])[..., ::-1], denoise(frame))


@pytest.mark.parametrize(("kind", "scale"), [(np.uint8, 1), (np.uint16, 16)])
def test_strength_blends_from_the_input_to_the_result(phantom, kind, scale):
    frame = phantom.noisy(0).astype(kind) * scale
    denoiser = Denoiser(strength=0)
    assert np.array_equal(denoiser(frame), frame)
    assert denoiser(frame) is not frame
    denoiser.strength = 1
    full = denoiser(frame)
    denoiser.strength = 0.25
    assert np.abs(denoiser(frame) - (0.75 * frame + 0.25 * full)).mean() < 0.4


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("channels", [slice(None), 1])
def test_deep_frames_are_denoised_as_well_as_8_bit_ones(denoise, phantom, bits, stated, channels):
    clean = phantom.clean(0)[..., channels]
    noisy, scale = with_white_noise(clean, 15), (2**bits - 1) / 255
    result = Denoiser(bit_depth=bits if stated else None)(np.rint(noisy * scale).astype(np.uint16))
    assert psnr(result / scale, clean) > psnr(denoise(noisy), clean) - 0.2
    assert len(np.unique(result)) > 256
    assert result.max() < 2**bits


def test_big_endian_frames_work(denoise, phantom):
    frame = phantom.noisy(0).astype(np.uint16) * 4
    assert np.array_equal(denoise(frame.astype(">u2")), denoise(frame))


def test_a_deep_stream_may_start_black_and_go_dark_again(denoise, phantom):
    bright, stated = phantom.noisy(0).astype(np.uint16) * 16, Denoiser(bit_depth=12)
    stream = denoise.stream()
    assert stream(np.zeros_like(bright)).max() <= 1
    assert np.array_equal(stream(bright), stated(bright))
    for number in (1, 2):
        stream(phantom.noisy(number).astype(np.uint16) * 16)
    dark = bright // 8
    assert not np.array_equal(stream(dark), denoise(dark))
    assert psnr(stream(dark), denoise(dark), white=511) > 35


def test_strips_leave_no_seams(denoise, monkeypatch):
    frame = with_white_noise(np.full((700, 90, 3), 120), 30)
    whole = denoise(frame)
    monkeypatch.setattr(strips, "MOST_PIXELS_AT_ONCE", 90 * 250)
    assert np.array_equal(denoise(frame, out=frame), whole)


def test_a_lean_4k_frame_is_two_strips_of_one_height():
    pieces = strips.strips(2160, 3840, SizeRule(block=4, multiple=16, reach=96), lean=True)
    assert [rows.stop - rows.start for rows, _ in pieces] == [1184, 1184]


@given(st.integers(1, 8192), st.integers(1, 8192), st.booleans())
@example(8192, 8192, False)
def test_strips_finish_each_row_once_within_the_memory_bound(height, width, lean):
    pieces = list(strips.strips(height, width, SizeRule(block=4, multiple=16, reach=80), lean))
    assert all(rows.start % 16 == 0 <= rows.start for rows, _ in pieces)
    assert [row for _, final in pieces for row in range(final.start, final.stop)] == [
        *range(height)
    ]
    assert all((rows.stop - rows.start) * width <= strips.MOST_PIXELS_AT_ONCE for rows, _ in pieces)


def test_threads_may_share_a_denoiser(denoise, phantom):
    frames = [phantom.noisy(number)[: 100 + 20 * (number % 5)] for number in range(20)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(denoise, frames))
    assert all(map(np.array_equal, results, map(denoise, frames)))


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (np.zeros((1, 8193), np.uint8), "8193x1.*8192"),
        (np.zeros((0, 5, 3), np.uint8), "5x0"),
        (np.zeros((8, 8, 5), np.uint8), r"\(8, 8, 5\)"),
        (np.zeros(8, np.uint8), "shape"),
        (np.zeros((8, 8), np.float64), "float64"),
        (np.zeros((8, 8), np.int16), "int16"),
        (None, "NoneType"),
    ],
)
def test_a_bad_frame_is_refused_with_its_cause(denoise, frame, cause):
    with pytest.raises(WhitenerError, match=cause):
        denoise(frame)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model": "fsat"}, "fsat.*fast"),
        ({"backend": "tensorrt"}, "tensorrt backend cannot run.*driver"),
        ({"backend": "cuda"}, "unknown backend"),
        ({"backend": "torch"}, "torch backend cannot run.*driver"),
        ({"precision": "int4"}, "int4"),
        ({"strength": 1.5}, "1.5"),
        ({"strength": float("nan")}, "nan"),
        ({"channels": "yuv"}, "yuv"),
        ({"bit_depth": 17}, "17"),
        ({"bit_depth": "12"}, "bit depth is '12'"),
        ({"temporal": 0.5}, "temporal is 0.5"),
        ({"temporal": None}, "temporal is None"),
        ({"strength": (1, 0.5)}, r"strength is \(1, 0.5\)"),
        ({"strength": "1"}, "strength is '1'"),
        ({"strength": np.ones((2, 2))}, "strength is array"),
        ({"threads": 1.5}, "threads is 1.5"),
        ({"model": None}, "model is None"),
        ({"backend": ["auto"]}, "unknown backend"),
        ({"precision": 8}, "unknown precision"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(WhitenerError, match=cause) as raised:
        Denoiser(**arguments)
    assert "\n" not in str(raised.value)


def test_numpys_own_numbers_are_settings_too():
    denoiser = Denoiser(strength=np.float32(0.5), bit_depth=np.int64(12), temporal=np.False_)
    assert (denoiser.strength, denoiser.bit_depth, denoiser.info.temporal) == (0.5, 12, None)


def test_at_strength_0_a_stream_says_that_it_did_not_denoise(phantom):
    with Denoiser(strength=0) as denoiser:
        stream = denoiser.stream()
        stream(phantom.noisy(0))
        assert stream.passed_through
        denoiser.strength = 0.1
        stream(phantom.noisy(0))
        assert not stream.passed_through


def test_the_load_of_the_machine_does_not_choose_the_precision(monkeypatch, phantom):
    """Here INT8 is by far the slower, as it can be for a moment on a busy machine."""
    idle, load = QualityScorer()(phantom.noisy(0)), OnnxRuntime.load

    def load_slowed(backend, model):
        program = load(backend, model)
        is_int8 = any(node.op_type == "QLinearConv" for node in model.graph.node)
        return lambda *tensors: (time.sleep(0.02 * is_int8), program(*tensors))

    monkeypatch.setattr(OnnxRuntime, "load", load_slowed)
    assert QualityScorer()(phantom.noisy(0)) == idle


FORKING = """
import os, signal, sys
import numpy as np
from whitener_edge import Denoiser, QualityScorer

denoise, score = Denoiser(threads=2), QualityScorer(threads=2)
frame = np.random.default_rng(0).integers(90, 140, (96, 128, 3), np.uint8)
stream, wanted = denoise.stream(), (denoise(frame), score(frame))
stream(frame)

def work():
    np.testing.assert_equal((denoise(frame), score(frame)), wanted)
    for rows in range(6):
        stream(frame[rows:])

for steps in ([denoise.close, score.close], [work, denoise.close], []):
    if not (child := os.fork()):
        signal.alarm(60)
        [step() for step in steps]
        sys.exit()
    print(os.waitpid(child, 0)[1])
work()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_child_of_a_fork_can_denoise_close_and_exit():
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    statuses = subprocess.check_output([sys.executable, "-u", "-c", FORKING], env=hidden)
    assert statuses.split() == [b"0"] * 3


def test_values_past_the_stated_depth_are_refused_and_not_clipped():
    with pytest.raises(ValueError, match=r"4000.*10"):
        Denoiser(bit_depth=10)(np.full((8, 8), 4000, np.uint16))


def test_a_wrong_out_and_a_closed_denoiser_are_refused():
    frame = np.zeros((8, 8), np.uint8)
    with Denoiser() as denoiser, pytest.raises(WhitenerError, match="out must be"):
        denoiser(frame, out=np.zeros((8, 9), np.uint8))
    with pytest.raises(WhitenerError, match="closed"):
        denoiser(frame)


def test_onnx_runtime_keeps_no_usage_record(tmp_path):
    """Its telemetry starts by storing a device identifier under the home folder."""
    program = "import numpy, whitener_edge as w; w.Denoiser()(numpy.zeros((8, 8), 'uint8'))"
    bare = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program], env=bare, check=True)
    assert not list(tmp_path.iterdir())


def test_telemetry_is_turned_off_if_onnx_runtime_was_imported_first():
    program = (
        "import onnxruntime; onnxruntime.disable_telemetry_events = lambda: print('off')\n"
        "import whitener_edge"
    )
    quiet = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}  # so that the test itself reports nothing
    assert subprocess.check_output([sys.executable, "-c", program], env=quiet).split() == [b"off"]


def test_using_the_product_never_imports_torch():
    program = (
        "import sys, whitener_edge.cli.app, whitener_edge.offline, whitener_edge as w\n"
        "with w.Pipeline('demo://', w.Denoiser(), frames=1) as live: live.wait()\n"
        "print(live.stats.frames_out, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1 False\n"
