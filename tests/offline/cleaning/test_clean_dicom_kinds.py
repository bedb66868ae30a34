"""DICOM as many makers write it, compared with dcmtk and pydicom."""

import io
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from live_parts import program
from PIL import Image
from samples import write_video

pydicom = pytest.importorskip("pydicom", reason="needs the dicom extra")

from dicoms import dataset, encapsulated, jpeg_dataset
from pydicom import uid
from pydicom.pixels import apply_color_lut

from whitener_edge import WhitenerError
from whitener_edge.offline import clean

QUICKLY = {"strength": 0, "model": "fast", "temporal": False, "overwrite": True}


def without_marker(jpeg, marker):
    place = jpeg.index(marker)
    return jpeg[:place] + jpeg[place + 2 + int.from_bytes(jpeg[place + 2 : place + 4]) :]


@pytest.mark.parametrize(
    ("how", "marker"),
    [
        ({"subsampling": 0}, None), ({"subsampling": 1}, None), ({"subsampling": 2}, b"\xff\xe0"),
        ({"keep_rgb": True}, None), ({"keep_rgb": True}, b"\xff\xee"),
        ({"progressive": True}, None),
    ],
)  # fmt: skip
@pytest.mark.parametrize("label", ["RGB", "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422"])
def test_a_jpeg_of_any_label_and_layout_looks_as_in_dcmtk(
    tmp_path, saved, pictures, how, marker, label
):
    Image.fromarray(pictures[0]).save(file := io.BytesIO(), "JPEG", **how)
    jpeg = without_marker(file.getvalue(), marker) if marker else file.getvalue()
    for planes in (0, 1):
        data = dataset(pictures[:1], PlanarConfiguration=planes)
        source = saved(encapsulated(data, uid.JPEGBaseline8Bit, [jpeg], label))
        subprocess.run([program("dcmj2pnm"), "+obt", source, tmp_path / "shown.bmp"], check=True)
        assert not clean(source, tmp_path / "out.dcm", **QUICKLY).problems
        result = pydicom.dcmread(tmp_path / "out.dcm").pixel_array[..., ::-1]
        assert np.abs(result - cv2.imread(str(tmp_path / "shown.bmp")).astype(int)).max() <= 1


def test_frames_that_the_header_does_not_count_are_named(tmp_path, saved, pictures):
    source = saved(dataset(pictures, NumberOfFrames=3))
    (problem,) = clean(source, tmp_path / "out.dcm", **QUICKLY).problems
    assert "states 3 frames and holds 8" in problem
    assert np.array_equal(pydicom.dcmread(tmp_path / "out.dcm").pixel_array, pictures[:3])


@pytest.mark.parametrize("vr", ["OB", "OW"])
@pytest.mark.parametrize("count", [1, 3])
def test_big_endian_with_an_odd_number_of_bytes(tmp_path, pictures, vr, count):
    frames = np.array(pictures)[:count, :33, :35]
    data, content = dataset(frames), np.frombuffer(frames.tobytes() + b"\0", np.uint16)
    data.add_new("PixelData", vr, (content.byteswap() if vr == "OW" else content).tobytes())
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    pydicom.dcmwrite(tmp_path / "in.dcm", data, enforce_file_format=True)
    assert not clean(tmp_path / "in.dcm", tmp_path / "out.dcm", **QUICKLY).problems
    assert np.array_equal(pydicom.dcmread(tmp_path / "out.dcm").pixel_array, frames.squeeze())


@pytest.mark.parametrize(
    "stated", [{}, {"LossyImageCompressionMethod": "ISO_13818_2", "LossyImageCompressionRatio": 7}]
)
def test_each_lossy_coding_has_a_method_and_a_ratio(tmp_path, through, pictures, stated):
    stream = write_video(tmp_path / "in.ts", pictures, "mpeg2video", "yuv420p").read_bytes()
    result = through(
        encapsulated(dataset(pictures, **stated), uid.MPEG2MPML, [stream], "YBR_PARTIAL_420")
    )
    assert list(result.LossyImageCompressionMethod) == ["ISO_13818_2", "ISO_14496_10"]
    sizes = np.divide(np.size(pictures), [len(stream), len(result.PixelData)])
    wanted = [7 if stated else sizes[0], sizes[1]]
    assert list(result.LossyImageCompressionRatio) == pytest.approx(wanted, rel=0.02)
    assert (
        through(jpeg_dataset(pictures), overwrite=True).LossyImageCompressionMethod == "ISO_10918_1"
    )


@pytest.mark.parametrize(
    ("kind", "keyword"),
    [
        ("i4", "PixelData"),
        ("u4", "PixelData"),
        ("f4", "FloatPixelData"),
        ("f8", "DoubleFloatPixelData"),
    ],
)
def test_wide_and_real_samples_are_denoised(through, phantom, kind, keyword):
    truth, noisy = (
        each(0)[..., 1] * 1e4 - 1e6 * (kind != "u4") for each in (phantom.clean, phantom.noisy)
    )
    data = dataset([np.zeros(noisy.shape, np.uint8)], "MONOCHROME2")
    del data.PixelData
    data.BitsAllocated = bits = 8 * int(kind[1])
    if kind[0] == "f":
        del data.BitsStored, data.HighBit, data.PixelRepresentation
    else:
        data.BitsStored, data.HighBit, data.PixelRepresentation = bits, bits - 1, int(kind == "i4")
    setattr(data, keyword, noisy.astype(kind).tobytes())
    assert np.array_equal(through(data).pixel_array, noisy)
    result = through(data, strength=1, overwrite=True).pixel_array
    assert result.dtype == kind
    assert (result - truth).std() < 0.6 * (noisy - truth).std()


@pytest.mark.parametrize("padding", [(0, 0), (65535, 65535), (40_000, 50_000)])
def test_padding_does_not_set_the_range(through, phantom, padding):
    truth, frame = (
        each(0)[..., 1] * np.uint16(3) + 9000 for each in (phantom.clean, phantom.noisy)
    )
    plain = through(dataset([frame], "MONOCHROME2"), strength=1).pixel_array
    frame[:60] = np.random.default_rng(0).integers(padding[0], padding[1] + 1, frame[:60].shape)
    data = dataset([frame], "MONOCHROME2")
    data.add_new("PixelPaddingValue", "US", padding[0])
    data.add_new("PixelPaddingRangeLimit", "US", padding[1])
    result = through(data, strength=1, overwrite=True).pixel_array
    assert np.array_equal(result[:60], frame[:60])
    assert cv2.norm(result[60:], truth[60:]) < 1.05 * cv2.norm(plain[60:], truth[60:])


def test_at_strength_0_nothing_says_denoised(through, pictures):
    result = through(dataset(pictures[:1]))
    assert result.SeriesDescription == "(not denoised)"
    assert "DerivationCodeSequence" not in result


def shown_by_others(path, scratch):
    """The pixels from each reader that can decode the file."""
    subprocess.run([program("dcmdjpeg"), path, scratch / "jpeg.dcm"], capture_output=True)
    subprocess.run([program("dcmdjpls"), path, scratch / "ls.dcm"], capture_output=True)
    for file in (path, scratch / "jpeg.dcm", scratch / "ls.dcm"):
        try:
            data = pydicom.dcmread(file, force=True)
            pixels = data.pixel_array
        except Exception:
            continue
        finally:
            if file != path:
                file.unlink(missing_ok=True)
        is_palette = data.PhotometricInterpretation == "PALETTE COLOR"
        yield apply_color_lut(pixels, data) >> 8 if is_palette else pixels


@pytest.mark.filterwarnings("ignore")
def test_pydicoms_own_files_give_their_pixels_or_one_line(tmp_path):
    refused, compared = {}, 0
    for path in sorted((Path(pydicom.__file__).parent / "data/test_files").glob("*.dcm")):
        shown = list(shown_by_others(path, tmp_path))
        try:
            assert not clean(path, tmp_path / "out.dcm", **QUICKLY).problems
        except WhitenerError as error:
            refused |= {path.name: str(error)} if shown or "\n" in str(error) else {}
            continue
        result = pydicom.dcmread(tmp_path / "out.dcm").pixel_array
        assert not shown or any(np.array_equal(result, each) for each in shown), path.name
        compared += bool(shown)
    assert compared >= 50
    assert all("mask of 1 bit" in cause for cause in refused.values()), refused
