"""A device's own pixels: YUV, Bayer, a fourth channel, floats, and other libraries' arrays."""

from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.export.device_frames import DeviceFrames
from whitener_edge.frames.pixel_layouts import DEVICE_FORMATS, PixelLayout
from whitener_edge.media.conversion import from_bgr, to_bgr
from whitener_edge.metrics import psnr
from whitener_edge.runtime.graphs.pixels.bayer import demosaicing_kernel
from whitener_edge.runtime.runners import strips

opened = cache(Denoiser)
FROM_YUV = {
    "nv12": cv2.COLOR_YUV2BGR_NV12,
    "i420": cv2.COLOR_YUV2BGR_I420,
    "yuyv": cv2.COLOR_YUV2BGR_YUYV,
    "uyvy": cv2.COLOR_YUV2BGR_UYVY,
}


@pytest.mark.parametrize("name", FROM_YUV)
def test_yuv_is_as_good_as_a_round_trip_through_bgr(denoise, phantom, name):
    layout, direct, plain = PixelLayout(name), opened(pixel_format=name).stream(), denoise.stream()
    for number in range(3):
        frame, clean = (
            from_bgr(each(number)[:238, :314], layout) for each in (phantom.noisy, phantom.clean)
        )
        picture = cv2.cvtColor(frame, FROM_YUV[name])
        assert np.abs(to_bgr(frame, layout) - picture.astype(int)).max() <= 1
        result = direct(frame)
        assert psnr(result, clean) > psnr(from_bgr(plain(picture), layout), clean) - 0.1
        for wanted, got in zip(
            *(layout.channels_of(each).values() for each in (frame, result)), strict=True
        ):
            assert abs(got.mean() - wanted.mean()) < 0.3


@pytest.mark.parametrize(("name", "shift"), [("nv12", 8), ("i420", 2), ("yuyv", 4)])
def test_deep_yuv_gives_the_8_bit_picture(phantom, name, shift):
    frame, denoise = from_bgr(phantom.noisy(0), PixelLayout(name)), opened(pixel_format=name)
    assert psnr(denoise(frame.astype(np.uint16) << shift) / 2**shift, denoise(frame)) > 48


@pytest.mark.parametrize("yuv", ["bt601-full", "bt709"])
def test_other_yuv_is_not_shifted_or_clipped_if_its_coding_is_not_given(phantom, yuv):
    picture = phantom.noisy(0).copy()
    picture[:64], picture[64:128, :100], picture[64:128, 200:] = 2, 254, (0, 0, 250)
    layout = PixelLayout.named("i420", yuv)
    frame = from_bgr(picture, layout)
    for denoise in (opened(pixel_format="i420"), opened(pixel_format="i420", yuv=yuv)):
        change = to_bgr(denoise(frame), layout) - to_bgr(frame, layout).astype(int)
        for flat in (np.s_[:48], np.s_[80:112, :80], np.s_[80:112, 220:]):
            assert np.abs(change[flat].mean((0, 1))).max() < 2


def test_grey_yuv_stays_grey(phantom):
    frame = from_bgr(phantom.noisy(0)[..., 1], PixelLayout("nv12"))
    frame[100:110, 100:110] = 235
    result = opened(pixel_format="nv12")(frame)
    assert (result[240:] == 128).all()
    assert psnr(result, frame) < 45


@pytest.mark.parametrize(
    ("order", "bits", "black_level"),
    [("rggb", 10, None), ("bggr", 12, None), ("grbg", 16, 4096), ("gbrg", 8, 16)],
)
def test_a_bayer_frame_comes_back_clean_and_with_its_colours(phantom, order, bits, black_level):
    rng, white, black = np.random.default_rng(0), 2**bits - 1, 2**bits // 16
    sites = [np.s_[place // 2 :: 2, place % 2 :: 2] for place in range(4)]
    light = np.empty((240, 320))
    for site, colour in zip(sites, order, strict=True):
        light[site] = (phantom.clean(0)[site][..., "bgr".index(colour)] / 255) ** 2.2
    stream = opened(pixel_format=f"bayer_{order}", black_level=black_level).stream()
    for _ in range(3):
        noisy = rng.poisson(150 * light) / 150 + rng.normal(0, 0.006, light.shape)
        frame = np.rint(black + (white - black) * noisy).clip(0, white)
        result = (stream(frame.astype(np.min_scalar_type(white))) - float(black)) / (white - black)
    before, after = (
        psnr(each.clip(0) ** (1 / 2.2), light ** (1 / 2.2), 1) for each in (noisy, result)
    )
    assert after > before + 9
    for site in sites:
        assert result[site].mean() == pytest.approx(light[site].mean(), rel=0.02)


def test_demosaicing_keeps_each_pixels_own_value():
    kernel = demosaicing_kernel("GRBG").reshape(4, 4, 3, 10, 10)
    for y, x in np.ndindex(4, 4):
        weights = kernel[y, x, "BGR".index("GRBG"[y % 2 * 2 + x % 2])]
        assert (weights[y + 3, x + 3], np.count_nonzero(weights)) == (1, 1)


def test_a_dead_pixel_leaves_no_spot_and_a_real_spot_stays():
    rng, light = np.random.default_rng(0), np.tile([[0.5, 0.25], [0.25, 0.12]], (48, 48))
    light[59:62, 59:62] *= 0.4
    frame = np.rint(64 + 959 * rng.poisson(600 * light) / 600).astype(np.uint16)
    frame[20, 20], frame[20, 41] = 64, 1023
    result = (opened(pixel_format="bayer_rggb")(frame) - 64.0) / 959
    assert np.abs(result / light - 1)[10:50, 10:50].max() < 0.15
    assert (result / light)[59:62, 59:62].mean() < 1.4


@given(
    st.sampled_from(DEVICE_FORMATS), st.sampled_from([8, 10]),
    st.integers(1, 20), st.integers(1, 20), st.data(),
)  # fmt: skip
def test_no_byte_changes_outside_a_region_or_at_strength_0(name, bits, rows, columns, data):
    layout, denoise = PixelLayout(name), opened(pixel_format=name, temporal=False)
    shape, rng = layout.shape_for(2 * rows, 2 * columns), np.random.default_rng(rows)
    frame = rng.integers(2**bits, size=shape, dtype=np.min_scalar_type(2**bits - 1))
    (left, right), (top, bottom) = (
        sorted(data.draw(st.sets(st.integers(0, 2 * side), min_size=2, max_size=2)))
        for side in (columns, rows)
    )
    denoise.strength, denoise.region = 1, (left, top, right - left, bottom - top)
    for changed in layout.channels_of(denoise(frame) != frame).values():
        by_pixel = changed.repeat(2 * rows // len(changed), 0).repeat(
            2 * columns // changed.shape[1], 1
        )
        by_pixel[top:bottom, left:right] = False
        assert not by_pixel.any()
    denoise.strength = 0
    assert np.array_equal(denoise(frame), frame)


@pytest.mark.parametrize("name", ["i420", "uyvy"])
def test_strips_strides_and_out_change_nothing(monkeypatch, name):
    frame = DeviceFrames(64, 502, PixelLayout(name), 8).example(0)
    denoise = Denoiser(pixel_format=name, temporal=False, region=(3, 200, 50, 250))
    whole, wide = denoise(frame), np.concatenate([frame, frame], axis=1)
    monkeypatch.setattr(strips, "MOST_PIXELS_AT_ONCE", 64 * 256)
    assert denoise(view := wide[:, :64], out=view) is view
    assert np.array_equal(view, whole)
    assert not np.array_equal(whole, frame)


def test_a_model_with_other_blocks_takes_a_devices_pixels(phantom):
    noisy, clean = (
        from_bgr(each(0)[99:141, 99:153], PixelLayout("nv12"))
        for each in (phantom.noisy, phantom.clean)
    )
    assert (
        psnr(Denoiser("whitenner", pixel_format="nv12").stream()(noisy), clean)
        > psnr(noisy, clean) + 2
    )


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(4), np.float32(1 / 255)], ids=repr)
def test_a_fourth_channel_is_kept_and_changes_nothing(denoise, phantom, scale):
    frame = phantom.noisy(0)[:101, :131] * scale
    alpha = np.random.default_rng(0).integers(65536, size=frame.shape[:2]).astype(frame.dtype)
    result = denoise(np.dstack([frame, alpha]))
    assert np.array_equal(result[..., 3], alpha)
    assert np.abs(result[..., :3] - denoise(frame).astype(float)).max() <= scale / 2


def test_floats_give_the_8_bit_picture_without_its_rounding(denoise, phantom):
    for frame in (phantom.noisy(0), phantom.noisy(0)[..., 1]):
        result = denoise(frame / np.float32(255))
        assert result.dtype == np.float32
        assert 0.4 < np.abs(255 * result - denoise(frame)).max() < 0.6


def test_an_array_with_dlpack_comes_back_in_its_own_library(denoise, phantom):
    class Tensor:
        def __init__(self, values):
            self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__

    frame = phantom.noisy(0).copy()
    if np.lib.NumpyVersion(np.__version__) >= "2.0.0":  # numpy 1 looks at the class only
        assert np.array_equal(denoise(Tensor(frame)), denoise(frame))
    torch = pytest.importorskip("torch", reason="needs the train extra")
    tensor = torch.from_numpy(frame.copy())
    assert torch.equal(denoise(tensor), torch.from_numpy(denoise(frame)))
    assert denoise(tensor, out=tensor) is tensor
    assert np.array_equal(tensor.numpy(), denoise(frame))


@pytest.mark.parametrize(
    ("options", "frame", "cause"),
    [
        (
            {"pixel_format": "nv12"},
            np.zeros((48, 64, 3), np.uint8),
            r"\(48, 64, 3\).*height \* 3 / 2",
        ),
        ({"pixel_format": "nv12"}, np.zeros((70, 64), np.uint8), "even height"),
        ({"pixel_format": "i420"}, np.zeros((72, 63), np.uint8), "63x48.*even width and height"),
        ({"pixel_format": "yuyv"}, np.zeros((48, 63, 2), np.uint8), "even width"),
        ({"pixel_format": "yuyv"}, np.zeros((48, 64), np.uint8), "height x width x 2"),
        ({"pixel_format": "bayer_rggb"}, np.zeros((47, 64), np.uint16), "even"),
        ({"pixel_format": "nv12"}, np.zeros((72, 64), np.float32), "float32"),
        ({"pixel_format": "nv12", "region": (0, 0, 64, 49)}, np.zeros((72, 64), np.uint8), "64x48"),
        (
            {"pixel_format": "bayer_rggb", "black_level": 256},
            np.zeros((8, 8), np.uint8),
            "too high",
        ),
        ({}, np.zeros((48, 64, 2), np.uint8), "pixel_format"),
        ({}, np.full((8, 8), 200, np.float32), "0 to 1"),
        ({}, np.full((8, 8), np.nan, np.float32), "nan"),
        ({"pixel_format": "nv21"}, None, "nv12"),
        ({"pixel_format": "nv12", "channels": "rgb"}, None, "not both"),
        ({"yuv": "bt709"}, None, "only for"),
        ({"black_level": 64}, None, "only for"),
    ],
)
def test_a_wrong_frame_or_format_gets_one_clear_line(options, frame, cause):
    with pytest.raises(WhitenerError, match=cause) as caught:
        opened(temporal=False, **options)(frame)
    assert "\n" not in str(caught.value)
