"""Pictures as microscopes and editors save them: stacks, channels, lookup tables, rarer formats."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from whitener_edge import WhitenerError
from whitener_edge.metrics import psnr
from whitener_edge.offline import clean

GREEN = np.arange(256, dtype=np.uint8)[:, None] * np.uint8([0, 1, 0])


@pytest.fixture
def stack(pictures):
    return np.array(pictures)[:4, ..., 1] * np.uint16(4)


@pytest.mark.parametrize("how", [{}, {"imagej": True}, {"imagej": True, "byteorder": ">"}])
def test_a_stack_with_one_directory_gives_every_frame(tmp_path, stack, copy_to, best, how):
    tifffile.imwrite(tmp_path / "in.tif", stack, truncate=True, photometric="minisblack", **how)
    result = tifffile.imread(copy_to(tmp_path / "in.tif", "out.tif", strength=1))
    assert np.array_equal(result, list(map(best, stack)))


def test_such_a_stack_names_the_frames_that_are_cut_off(tmp_path, stack):
    tifffile.imwrite(source := tmp_path / "in.tif", stack, truncate=True, imagej=True)
    source.write_bytes(source.read_bytes()[:-100])
    (problem,) = clean(source, tmp_path / "out.tif", strength=0).problems
    assert problem.endswith("missing: 4")
    with tifffile.TiffFile(tmp_path / "out.tif") as result:
        assert np.array_equal([page.asarray() for page in result.pages], stack[:3])


def test_the_pages_of_an_imagej_stack_follow_each_other(tmp_path, stack, copy_to):
    """ImageJ reads only the first directory."""
    tifffile.imwrite(tmp_path / "in.tif", stack, imagej=True)
    assert stack.tobytes() in copy_to(tmp_path / "in.tif", "out.tif").read_bytes()


def test_pictures_that_are_not_pages_are_named(tmp_path, pictures):
    with tifffile.TiffWriter(tmp_path / "in.tif") as writer:
        writer.write(pictures[0], subifds=1)
        writer.write(pictures[1])
    first, second = map(Image.fromarray, pictures[:2])
    first.save(tmp_path / "in.jpg", "MPO", save_all=True, append_images=[second])
    first.save(tmp_path / "in.webp", save_all=True, append_images=[second])
    for name in ("in.tif", "in.jpg"):
        (problem,) = clean(tmp_path / name, tmp_path / f"{name}.png").problems
        assert "1 more pictures" in problem
    with pytest.raises(WhitenerError, match="animated WEBP"):
        clean(tmp_path / "in.webp", tmp_path / "out.png")


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize("extras", [[0], [0, 0, 0], [0, 2, 0]])
def test_each_channel_but_alpha_is_denoised(tmp_path, stack, copy_to, best, planes, extras):
    channels = stack[: 1 + len(extras)]
    tifffile.imwrite(
        source := tmp_path / "in.tif", channels if planes == "separate" else np.dstack(channels),
        photometric="minisblack", planarconfig=planes, extrasamples=extras,
    )  # fmt: skip
    wanted = [
        each if kind else best(each) for each, kind in zip(channels, [0, *extras], strict=True)
    ]
    with tifffile.TiffFile(copy_to(source, "out.tif", strength=1)) as result:
        assert np.array_equal(
            result.asarray(), wanted if planes == "separate" else np.dstack(wanted)
        )
        assert list(result.pages.first.extrasamples) == extras
    with pytest.raises(WhitenerError, match="separate channels"):
        clean(source, tmp_path / "out.png")


@pytest.mark.parametrize("source", ["in.tif", "in.png", "in.bmp"])
@pytest.mark.parametrize("name", ["out.tif", "out.png", "out.jpg"])
def test_grey_values_keep_their_lookup_table(tmp_path, pictures, copy_to, best, source, name):
    grey = pictures[0][..., 1].copy()
    (image := Image.fromarray(grey)).putpalette(GREEN.tobytes())
    image.save(tmp_path / source)
    with Image.open(copy_to(tmp_path / source, name, strength=1)) as result:
        assert psnr(np.asarray(result.convert("RGB")), GREEN[best(grey)]) > 45
        assert name == "out.jpg" or np.array_equal(result, best(grey))


def packed_tiff(path, values, bits, **how):
    rows = ["".join(f"{value:0{bits}b}" for value in row) for row in values]
    content = b"".join(int(row, 2).to_bytes(len(row) // 8) for row in rows)
    tifffile.imwrite(
        path,
        iter([content]),
        shape=values.shape,
        dtype=values.dtype,
        bitspersample=bits,
        rowsperstrip=len(values),
        **how,
    )
    return path


@pytest.mark.parametrize("bits", [4, 10, 12, 14])
@pytest.mark.parametrize("model", ["minisblack", "miniswhite"])
def test_packed_and_inverted_values_stay_as_they_are(tmp_path, pictures, copy_to, bits, model):
    values = (pictures[0][..., 1] / 256 * 2**bits).astype(np.uint8 if bits < 8 else np.uint16)
    source = packed_tiff(tmp_path / "in.tif", values, bits, photometric=model)
    with tifffile.TiffFile(copy_to(source, "out.tif")) as result:
        page = result.pages.first
        assert np.array_equal(page.asarray(), values)
        assert (page.bitspersample, page.photometric.name.lower()) == (bits, model)


@pytest.mark.parametrize(
    ("kind", "gain", "offset"),
    [
        ("i1", 0.5, -100), ("i2", 4, -500), ("i4", 1e5, -1e9), ("u4", 4, 3e9), ("f2", 0.01, 0),
        ("f4", 1 / 255, 0), ("f4", 1e-12, 0), ("f8", 1e3, -1e9),
    ],
)  # fmt: skip
@pytest.mark.parametrize("channels", [1, slice(None)])
def test_signed_wide_and_real_values_are_denoised_in_their_type(
    tmp_path, phantom, copy_to, kind, gain, offset, channels
):
    truth, noisy = (
        each(0)[..., channels] * float(gain) + offset for each in (phantom.clean, phantom.noisy)
    )
    stored = noisy.astype(kind)
    odd = [np.nan, np.inf, -np.inf] if kind[0] == "f" else [np.iinfo(kind).max] * (kind != "i1")
    stored.flat[1000 : 1000 + len(odd)] = odd
    tifffile.imwrite(
        source := tmp_path / "in.tif", stored, photometric="rgb" if stored.ndim == 3 else None
    )
    assert tifffile.imread(copy_to(source, "same.tif")).tobytes() == stored.tobytes()
    result = tifffile.imread(copy_to(source, "out.tif", strength=1))
    assert result.dtype == kind
    np.testing.assert_equal(result.flat[1000 : 1000 + len(odd)], odd)
    assert (result - truth)[9:].std() < 0.6 * (noisy - truth).std()


def test_format_png_leaves_as_tiff_what_png_cannot_hold(tmp_path, stack):
    (study := tmp_path / "study").mkdir()
    tifffile.imwrite(study / "real.tif", np.float32(stack[0]))
    tifffile.imwrite(study / "plain.tif", stack[0])
    assert not clean(study, tmp_path / "out", format="png").problems
    assert {each.name for each in (tmp_path / "out").glob("[!.]*")} == {"real.tif", "plain.png"}


def test_the_formats_that_pillow_reads_are_pictures(tmp_path, pictures, best):
    kept, converted = ["webp", "jp2", "ppm", "tga"], ["pcx", "sgi", "qoi", "gif"]
    (study := tmp_path / "study").mkdir()
    for suffix in (*kept, *converted, "avif"):
        Image.fromarray(pictures[0]).save(study / f"{suffix}.{suffix}")
    (study / "program.eps").write_text("%!PS-Adobe-3.0 EPSF-3.0")
    outcome = clean(study, tmp_path / "out")
    assert (outcome.frames, outcome.skipped, outcome.problems) == (9, 1, [])
    for suffix in (*kept, *converted, "avif"):
        output = tmp_path / f"out/{suffix}.{'png' if suffix in converted else suffix}"
        with Image.open(study / f"{suffix}.{suffix}") as old, Image.open(output) as new:
            wanted = best(np.asarray(old.convert("RGB"))[..., ::-1])[..., ::-1]
            assert psnr(np.asarray(new), wanted) > (45 if suffix == "avif" else 99)
        assert b"model best" in output.read_bytes()


@pytest.mark.parametrize("suffix", ["ppm", "jp2"])
def test_they_keep_16_bits_of_colour(tmp_path, pictures, copy_to, suffix):
    deep = pictures[0] * np.uint16(16)
    contents = {
        "ppm": b"P6 128 96 4095\n" + deep.astype(">u2").tobytes(),
        "jp2": imagecodecs.jpeg2k_encode(
            deep, 0, reversible=True, bitspersample=12, codecformat="jp2"
        ),
    }
    (source := tmp_path / f"in.{suffix}").write_bytes(contents[suffix])
    again = copy_to(copy_to(source, f"out.{suffix}"), "out.png")
    assert np.array_equal(cv2.imread(str(again), -1)[..., ::-1], deep)
    with Image.open(source) as old, Image.open(tmp_path / f"out.{suffix}") as new:
        assert np.array_equal(old, new)  # as they are shown


def test_an_animated_gif_is_a_video(tmp_path, pictures):
    (study := tmp_path / "study").mkdir()
    first, *later = map(Image.fromarray, pictures[:3])
    first.save(study / "a.gif", save_all=True, append_images=later, duration=100)
    assert clean(study, tmp_path / "out").frames == 3
    assert (tmp_path / "out/a.mkv").exists()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_format_with_no_orientation_tag_is_turned_upright(
    tmp_path, pictures, copy_to, orientation
):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(pictures[0]).save(tmp_path / "in.png", exif=exif)
    with (
        Image.open(tmp_path / "in.png") as old,
        Image.open(copy_to(old.filename, "out.bmp")) as new,
    ):
        assert np.array_equal(new, ImageOps.exif_transpose(old))


def png_with(path, picture, kind, body):
    PngImagePlugin.putchunk(chunk := io.BytesIO(), kind, body)
    content = cv2.imencode(".png", picture)[1].tobytes()
    path.write_bytes(content[:33] + chunk.getvalue() + content[33:])
    return path


def test_a_lost_tag_for_display_is_named(tmp_path, pictures, stack, copy_to):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    Image.fromarray(pictures[0]).save(tmp_path / "profile.jpg", icc_profile=profile)
    tifffile.imwrite(tmp_path / "range.tif", stack[0], imagej=True, metadata={"min": 9, "max": 700})
    png_with(tmp_path / "gamma.png", pictures[0], b"gAMA", struct.pack(">I", 100_000))
    png_with(tmp_path / "aspect.png", pictures[0], b"pHYs", struct.pack(">IIB", 2, 1, 0))
    for source, other in {
        "profile.jpg": "a.bmp", "range.tif": "b.png", "gamma.png": "c.tif", "aspect.png": "d.jpg"
    }.items():  # fmt: skip
        (problem,) = clean(tmp_path / source, tmp_path / other, strength=0).problems
        assert problem.endswith(source.partition(".")[0])
        copy_to(tmp_path / source, f"same-{source}")
    copy_to(
        png_with(tmp_path / "usual.png", pictures[0], b"gAMA", struct.pack(">I", 45455)), "e.bmp"
    )
