"""The same tests for every GPU backend: on the stand-ins, and on a real GPU if one is here."""

import dataclasses
import importlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import standin
from live_parts import check_pipelines_at_once

from whitener_edge import Denoiser, QualityScorer, WhitenerError
from whitener_edge.errors import NotInstalledError
from whitener_edge.export.device_frames import DeviceFrames
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.metrics import psnr
from whitener_edge.runtime import backends

CLOSE_TO_FP32 = {"fp32": 62, "fp16": 55, "int8": 46}  # dB
alone = partial(Denoiser, temporal=False)  # spares a second self-check


@pytest.fixture(
    params=[
        "standin-tensorrt",
        "standin-jetson",
        "standin-torch",
        "real-tensorrt",
        "real-jetson",
        "real-torch",
        "real-onnxruntime",
    ]
)
def gpu(request, monkeypatch):
    """The name of a backend that runs on a GPU. A Jetson is one with mapped memory."""
    kind, _, name = request.param.partition("-")
    if kind == "standin":
        request.getfixturevalue("machine").integrated = name == "jetson"
        if name != "torch":
            return "tensorrt"
        pytest.importorskip("torch", reason="needs the train extra")
        importlib.import_module("standin_torch").install(monkeypatch)
        return "torch"
    request.getfixturevalue("real_driver")
    backend = "tensorrt" if name == "jetson" else name
    try:
        backends.open_backend(backends.backends_named(backend)[0])
    except NotInstalledError as error:
        pytest.skip(str(error))
    if name == "jetson":
        mapped = dataclasses.replace(backends.find_gpu(), shares_memory=True)
        monkeypatch.setattr(backends, "find_gpu", lambda: mapped)
    return backend


@pytest.fixture
def upload(request, gpu):
    """Puts an array on the GPU, with 5 unused pixels after each row if `pitched`."""
    on_standin = "machine" in request.fixturenames
    cupy = None if on_standin else pytest.importorskip("cupy")

    def upload(frame, pitched=False):
        wide = np.concatenate([frame, frame[:, : 5 * pitched]], axis=1)
        columns = np.s_[:, : frame.shape[1]]
        return standin.GpuArray(wide[columns]) if on_standin else cupy.asarray(wide)[columns]

    return upload


@pytest.fixture(scope="module")
def exact():
    return Denoiser(backend="onnxruntime", precision="fp32")


@pytest.fixture(scope="module")
def frame(phantom):
    return phantom.noisy(0)[:203, :301]


def deepened(frame):
    return frame.astype(np.uint16) * 257 // 16


@pytest.mark.parametrize("precision", CLOSE_TO_FP32)
def test_each_precision_gives_the_cpus_picture(exact, gpu, precision, frame):
    if precision == "int8" and gpu != "tensorrt":
        with pytest.raises(WhitenerError, match="int8"):
            Denoiser(backend=gpu, precision=precision)
        return
    with alone(backend=gpu, precision=precision) as denoise:
        assert (denoise.info.backend, denoise.info.precision) == (gpu, precision)
        assert denoise.info.device != "cpu"
        first = denoise(frame)
        y, x = np.indices(frame.shape[:2])
        for pattern in (0 * x, 0 * x + 1, (y // 8 + x // 8) % 2):
            extreme = np.dstack(3 * [255 * pattern]).astype(np.uint8)
            assert psnr(denoise(extreme), exact(extreme)) > (25 if precision == "int8" else 45)
    assert psnr(first, exact(frame)) > CLOSE_TO_FP32[precision]


def test_deep_frames_keep_all_their_bits(exact, gpu, frame):
    grey = frame[..., 1].astype(np.uint16) * 257
    grey += np.random.default_rng(0).integers(200, size=grey.shape, dtype=np.uint16) * (
        grey < 65000
    )
    with alone(backend=gpu, precision="fp16") as denoise:
        assert psnr(denoise(grey.astype(">u2")), exact(grey), 65535) > 60
        # TF32 or FP16 on the pixel path would be out by 10 or more.
        denoise.strength = 1e-5
        assert np.array_equal(denoise(grey), grey)
        denoise.strength = 1
        flat = np.full(grey.shape, 40001, np.uint16)
        assert np.abs(denoise(flat) - exact(flat).astype(int))[32:-32, 32:-32].mean() < 6


def test_rgb_strength_and_tiny_frames(exact, gpu, frame):
    with alone(backend=gpu, precision="fp16", channels="rgb", strength=0.25) as denoise:
        for each in (frame, frame[:1, :3]):
            blended = 0.75 * each + 0.25 * exact(each)
            assert np.abs(denoise(each[..., ::-1])[..., ::-1] - blended).max() < 1.5


@pytest.mark.parametrize(
    ("name", "bits"), [("nv12", 8), ("i420", 10), ("yuyv", 8), ("bayer_gbrg", 12), ("bgra", 8)]
)
def test_a_devices_pixels_and_the_controls_work_on_the_gpu(gpu, upload, name, bits):
    frames = DeviceFrames(70, 50, PixelLayout(name), bits)
    frame, options = frames.example(0), {"region": (9, 5, 40, 30), "chroma_strength": 0.5}
    options["pixel_format"] = None if name == "bgra" else name
    wanted = alone(backend="onnxruntime", precision="fp32", **options)(frame)
    with alone(backend=gpu, precision="fp32", **options) as denoise:
        for result in (denoise(frame), denoise(upload(frame.copy())).get()):
            assert psnr(result, wanted, frames.values.white) > 60
            assert np.array_equal(result[:5], frame[:5])
        denoise.strength = denoise.chroma_strength = 0
        assert np.array_equal(denoise(upload(frame.copy())).get(), frame)


def test_floats_and_their_fourth_channel_work_on_the_gpu(exact, gpu, upload, frame):
    floats = np.dstack([frame / np.float32(255), frame[..., 0] * np.float32(7)])
    with alone(backend=gpu, precision="fp32") as denoise:
        assert psnr(denoise(upload(floats.copy())).get(), exact(floats), 1) > 70


@pytest.mark.parametrize("deep", [False, True])
def test_a_stream_keeps_its_past_on_the_gpu(request, exact, gpu, upload, phantom, deep):
    frames = [phantom.noisy(number)[50:151, 60:191] for number in range(5)]
    frames = [deepened(each[..., 1]) for each in frames] if deep else frames
    white, (*_, wanted) = 4095 if deep else 255, map(exact.stream(), frames)
    with Denoiser(backend=gpu, precision="int8" if gpu == "tensorrt" else "fp16") as denoise:
        assert denoise.info.temporal
        *_, result = map(denoise.stream(), frames)
        assert psnr(result, wanted, white) > psnr(denoise(frames[-1]), wanted, white) + 3
        counts = (
            request.getfixturevalue("machine").counts if "machine" in request.fixturenames else {}
        )
        transfers = counts.get("transfers")
        *_, on_gpu = map(denoise.stream(), (upload(each.copy()) for each in frames))
        assert psnr(on_gpu.get(), result, white) > 60
        # No frame or state crosses. For its range, a deep frame sends a sample and its extremes.
        more = counts.get("transfers", 0) - (transfers or 0)
        assert more <= 4 * len(frames) * deep  # it may ask twice


@pytest.mark.parametrize("shape", [(101, 131), (101, 131, 3), (1, 9)])
def test_an_offset_and_outliers_are_treated_as_on_the_cpu(exact, gpu, upload, frame, shape):
    deep = deepened(frame)[: shape[0], : shape[1], slice(None) if shape[2:] else 1] // 4 + 30_000
    deep.flat[::1009], deep.flat[500::1013] = 65535, 0
    with alone(backend=gpu, precision="fp32") as denoise:
        for result in (denoise(deep), denoise(upload(deep)).get()):
            assert np.abs(result - exact(deep).astype(int)).max() <= 1
            assert (result.flat[::1009] == 65535).all()


def test_several_pipelines_share_a_gpu(gpu, phantom):
    with Denoiser(backend=gpu, precision="fp16") as denoise:
        check_pipelines_at_once(denoise, phantom)


def test_threads_get_their_own_results(gpu, phantom):
    frames = [phantom.noisy(number)[:203, :301] for number in range(12)]
    with alone(backend=gpu, precision="fp16") as denoise, ThreadPoolExecutor(3) as pool:
        results = list(pool.map(denoise, frames))
        assert min(map(psnr, results, map(denoise, frames))) > 60


@pytest.mark.parametrize("deep", [False, True])
def test_a_frame_on_the_gpu_stays_there(gpu, upload, frame, deep):
    frame = deepened(frame) if deep else frame
    pitched = gpu != "onnxruntime"
    with alone(backend=gpu, precision="fp16") as denoise:
        expected, given = denoise(frame), upload(frame, pitched)
        result = denoise(given)
        assert type(result) is type(given)
        assert np.array_equal(result.get(), expected)
        assert np.array_equal(given.get(), frame)
        denoise.strength = 0
        assert np.array_equal(denoise(given).get(), frame)
        denoise.strength = 1
        assert denoise(given, out=given) is given
        assert np.array_equal(given.get(), expected)


def test_wrong_frames_on_the_gpu_are_refused(gpu, upload, frame):
    with alone(backend=gpu, precision="fp16", bit_depth=10) as denoise:
        for given, out, cause in [
            (upload(frame.astype(np.float32)), None, "0 to 1"),
            (upload(np.full((8, 8), np.nan, np.float32)), None, "0 to 1"),
            (upload(frame.astype(np.float64)), None, "float64"),
            (upload(frame), frame.copy(), "out must be"),
            (upload(frame), upload(frame[1:]), "out must be"),
            (upload(deepened(frame)), None, str(deepened(frame).max())),
            (upload(np.zeros((3001, 3001), np.uint8)), None, "3001x3001"),
        ]:
            with pytest.raises(WhitenerError, match=cause):
                denoise(given, out)


def test_a_torch_tensor_is_read_only_once_its_stream_has_written_it(request, gpu, frame):
    if "machine" in request.fixturenames:
        pytest.skip("needs a real GPU")
    torch = pytest.importorskip("torch")
    with alone(backend=gpu, precision="fp16") as denoise, torch.cuda.stream(torch.cuda.Stream()):
        expected, source = denoise(frame), torch.tensor(frame.copy(), device="cuda")
        late = torch.zeros_like(source)
        torch.cuda._sleep(200_000_000)
        late.copy_(source)
        assert np.array_equal(denoise(late).cpu().numpy(), expected)
        with pytest.raises(WhitenerError, match="contiguous"):
            denoise(source.transpose(0, 1))


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_scorer_agrees_with_the_cpu(gpu, phantom, precision):
    if precision not in backends.open_backend(backends.backends_named(gpu)[0]).supported:
        pytest.skip(f"{gpu} has no {precision}")
    frame = phantom.noisy(0)
    with (
        QualityScorer(backend=gpu, precision=precision) as scorer,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(
            "whitener_edge.runtime.runners.selection.backends_named",
            lambda _: [backends.BACKENDS[-1]],
        )
        assert scorer.info.device != "cpu"
        wanted = QualityScorer(precision="fp32")(frame)
        assert scorer(frame) == pytest.approx(wanted, abs=0.15 if precision == "int8" else 0.02)
