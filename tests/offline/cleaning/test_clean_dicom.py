import io
import struct

import av
import imagecodecs
import numpy as np
import pytest
from samples import write_video

pydicom = pytest.importorskip("pydicom", reason="needs the dicom extra")

from dicoms import dataset, encapsulated, jpeg_dataset
from pydicom import uid
from pydicom.encaps import generate_frames
from stopping import stop_after

from whitener_edge import WhitenerError
from whitener_edge.metrics import psnr
from whitener_edge.offline import clean


def test_the_output_is_a_derived_object_that_refers_to_its_source(through, pictures, best):
    data = dataset(np.array(pictures)[..., ::-1])
    data.add_new(0x00091001, "LO", "private")
    data.add_new(0x7FE11001, "LO", "after the pixels")
    result = through(data, strength=1)
    assert np.array_equal(result.pixel_array[..., ::-1], list(map(best.stream(), pictures)))
    assert list(result.ImageType) == ["DERIVED", "SECONDARY"]
    assert result.SOPInstanceUID == result.file_meta.MediaStorageSOPInstanceUID
    assert result.SOPInstanceUID != data.SOPInstanceUID
    assert result.SeriesInstanceUID != data.SeriesInstanceUID
    assert result.SourceImageSequence[0].ReferencedSOPInstanceUID == data.SOPInstanceUID
    assert "model best" in result.DerivationDescription
    for kept in ("StudyInstanceUID", "PatientName", "FrameTime", 0x00091001, 0x7FE11001):
        assert result[kept].value == data[kept].value


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless,
        uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.JPEGLosslessSV1,
    ],
)  # fmt: skip
@pytest.mark.parametrize("deep", [False, True])
def test_every_lossless_syntax_gives_the_same(through, pictures, best, syntax, deep):
    frames = [
        np.uint16(each[:95, :127, 1]) * 16 if deep else each[:95, :127] for each in pictures[:3]
    ]
    data = dataset(frames, "MONOCHROME2", 12) if deep else dataset(frames)
    if syntax == uid.JPEGLosslessSV1:
        how = {"bitspersample": 12} if deep else {"colorspace": "RGB", "outcolorspace": "RGB"}
        encapsulated(
            data,
            syntax,
            [
                imagecodecs.jpeg8_encode(np.ascontiguousarray(f), lossless=True, **how)
                for f in frames
            ],
        )
    elif syntax == uid.JPEGLSLossless:
        encapsulated(data, syntax, [imagecodecs.jpegls_encode(f.copy()) for f in frames])
    elif syntax == uid.JPEG2000Lossless:
        how = {"codecformat": "j2k", "reversible": True, "bitspersample": data.BitsStored}
        parts = [imagecodecs.jpeg2k_encode(f.copy(), 0, **how) for f in frames]
        encapsulated(data, syntax, parts, None if deep else "YBR_RCT")
    elif syntax.is_encapsulated:
        data.compress(syntax)
    data.file_meta.TransferSyntaxUID = syntax
    stream = best.stream()
    wanted = [stream(f) if deep else stream(f[..., ::-1])[..., ::-1] for f in frames]
    assert np.array_equal(through(data, strength=1).pixel_array, wanted)


@pytest.mark.parametrize(
    "how", [{}, {"has_bot": False}, {"has_bot": False, "fragments_per_frame": 3}]
)
def test_jpeg_frames_keep_their_colours(through, pictures, how):
    data = jpeg_dataset(pictures, **how)
    result = through(data)
    assert psnr(result.pixel_array, data.pixel_array) > 75  # a tie may round either way
    assert (result.PhotometricInterpretation, result.LossyImageCompression) == ("RGB", "01")


def test_ybr_planes_and_palettes_keep_their_look(through, pictures, tmp_path):
    data = dataset(pictures, "YBR_FULL")
    data.PixelData, data.PlanarConfiguration = np.moveaxis(pictures, 3, 1).tobytes(), 1
    assert psnr(through(data).pixel_array, data.pixel_array) > 75

    data = dataset([pictures[0][..., 0]], "PALETTE COLOR")
    table = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint16)
    for colour, column in zip(("Red", "Green", "Blue"), table.T, strict=True):
        data.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        data.add_new(f"{colour}PaletteColorLookupTableData", "OW", (column * 257).tobytes())
    assert np.array_equal(through(data, overwrite=True).pixel_array, table[pictures[0][..., 0]])


def test_signed_samples_are_denoised_and_padding_is_not(through):
    noisy = np.random.default_rng(0).normal(-300, 40, (1, 64, 64)).astype(np.int16)
    noisy[0, :8] = -2000
    data = dataset(noisy, "MONOCHROME2", 12)
    data.add_new("PixelPaddingValue", "SS", -2000)
    result = through(data, strength=1).pixel_array
    assert (result[:8] == -2000).all()
    assert result[16:].mean() == pytest.approx(-300, abs=5)
    assert result[16:].std() < 20


def test_enhance_brightens_where_low_values_are_white(through):
    result = through(dataset(np.full((1, 32, 32), 225, np.uint8), "MONOCHROME1"), enhance=True)
    assert result.pixel_array.max() <= 195


def test_a_large_study_is_compressed_without_loss(through, pictures, monkeypatch):
    monkeypatch.setattr("whitener_edge.offline.cleaning.writers.dicom._MOST_PLAIN_BYTES", 99_999)
    result = through(dataset(pictures))
    assert result.file_meta.TransferSyntaxUID == uid.JPEGLSLossless
    frames = generate_frames(result.PixelData, number_of_frames=8)
    assert np.array_equal(list(map(imagecodecs.jpegls_decode, frames)), pictures)


def test_a_series_stays_one_series(cli, tmp_path, saved, pictures):
    (tmp_path / "disc").mkdir()
    for number in range(3):
        saved(dataset([pictures[number]]), f"disc/IM{number}")
    report = pydicom.Dataset()
    report.SOPClassUID, report.SOPInstanceUID = uid.BasicTextSRStorage, "1.2.5"
    report.save_as(tmp_path / "disc/SR1", implicit_vr=True, enforce_file_format=True)
    assert "skipped 1" in cli("clean", "disc", "out").stderr
    results = [pydicom.dcmread(tmp_path / f"out/IM{number}") for number in range(3)]
    assert len({each.SeriesInstanceUID for each in results}) == 1
    assert len({each.SOPInstanceUID for each in results}) == 3


@pytest.mark.parametrize(("codec", "name", "syntax"), [
    ("libx264", "in.mp4", uid.MPEG4HP41), ("mpeg2video", "in.ts", uid.MPEG2MPML),
    ("libx265", "in.mp4", uid.HEVCMP51),
])  # fmt: skip
def test_encapsulated_video_stays_video(tmp_path, through, pictures, codec, name, syntax):
    stream = write_video(tmp_path / name, pictures, codec, "yuv420p").read_bytes()
    result = through(encapsulated(dataset(pictures), syntax, [stream], "YBR_PARTIAL_420"))
    assert result.file_meta.TransferSyntaxUID == (syntax if codec == "libx265" else uid.MPEG4HP41)
    (cleaned,) = generate_frames(result.PixelData, number_of_frames=1)
    with av.open(io.BytesIO(stream)) as before, av.open(io.BytesIO(cleaned)) as after:
        assert after.streams.video[0].codec_context.name == (
            "hevc" if codec == "libx265" else "h264"
        )
        pairs = list(zip(before.decode(), after.decode(), strict=True))
    assert len(pairs) == result.NumberOfFrames == 8
    assert all(psnr(old.to_ndarray(), new.to_ndarray()) > 35 for old, new in pairs)


@pytest.mark.parametrize("has_bot", [True, False])
def test_frames_after_a_hole_keep_their_times(tmp_path, saved, pictures, has_bot):
    data = jpeg_dataset(pictures, has_bot=has_bot)
    source, fourth = saved(data), list(generate_frames(data.PixelData, number_of_frames=8))[3]
    content = source.read_bytes()
    start = content.index(fourth) - 200  # the end of the third frame, and the fourth's item tag
    source.write_bytes(content[:start] + bytes(400) + content[start + 400 :])
    (problem,) = clean(source, tmp_path / "out.dcm", strength=0).problems
    assert problem.endswith("missing: 3-4")
    result = pydicom.dcmread(tmp_path / "out.dcm")
    assert psnr(result.pixel_array, data.pixel_array[[0, 1, 4, 5, 6, 7]]) > 75
    assert list(result.FrameTimeVector) == [0, 250, 750, 250, 250, 250]
    assert result.FrameIncrementPointer == result["FrameTimeVector"].tag


@pytest.mark.parametrize("make", [dataset, jpeg_dataset])
def test_a_cut_file_gives_its_first_frames(tmp_path, saved, pictures, make):
    source = saved(make(pictures))
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 9 // 16])
    assert clean(source, tmp_path / "out.dcm").problems[0].endswith("missing: 5-8")
    assert len(pydicom.dcmread(tmp_path / "out.dcm").pixel_array) == 4


def test_a_picture_with_a_blanked_header_is_not_taken_for_a_stray_file(tmp_path, saved, pictures):
    (tmp_path / "disc").mkdir()
    saved(dataset(pictures[:1]), "disc/IM1")
    content = saved(dataset(pictures[:1]), "disc/IM2").read_bytes()
    start, end = content.index(b"1.2.840"), content.index(b"RGB") + 40
    (tmp_path / "disc/IM2").write_bytes(content[:start] + bytes(end - start) + content[end:])
    outcome = clean(tmp_path / "disc", tmp_path / "out")
    assert "IM2 is damaged" in outcome.problems[0]


def test_a_resumed_file_equals_an_unbroken_one(tmp_path, saved, pictures):
    source = saved(jpeg_dataset(pictures))
    stop_after(5, source, tmp_path / "out.dcm")
    assert clean(source, tmp_path / "out.dcm").resumed == 4
    clean(source, tmp_path / "whole.dcm")
    assert (tmp_path / "out.dcm").read_bytes() == (tmp_path / "whole.dcm").read_bytes()


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ({"Rows": 60_000}, "8192"),
        ({"NumberOfFrames": 2**30}, "limit"),
        ({"BitsAllocated": 24}, "24 bits"),
        ({"BitsAllocated": 1}, "mask of 1 bit"),
    ],
)
def test_a_header_past_the_limits_is_refused(tmp_path, saved, pictures, claim, cause):
    with pytest.raises(WhitenerError, match=cause):
        clean(saved(dataset(pictures, **claim)), tmp_path / "out.dcm")
    assert [path.name for path in tmp_path.iterdir()] == ["in.dcm"]


def test_a_frame_that_claims_another_size_is_not_decoded(tmp_path, saved, pictures):
    source = saved(jpeg_dataset(pictures[:1]))
    sizes = (struct.pack(">BHH", 8, *size) for size in [(96, 128), (60_000, 60_000)])
    source.write_bytes(source.read_bytes().replace(*sizes))
    with pytest.raises(WhitenerError, match="a different size from the one in the header"):
        clean(source, tmp_path / "out.dcm")
