import io
import re
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, JpegImagePlugin, PngImagePlugin

from whitener_edge.metrics import psnr
from whitener_edge.offline import clean

ORIENTATION, MAKE = 274, 271
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study").mkdir()
    return tmp_path / "study"


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def test_a_mixed_folder_comes_back_with_the_same_names_and_kinds(cli, study, phantom, best):
    frame = phantom.noisy(0)
    alpha = np.tile(np.arange(240, dtype=np.uint8)[:, None], 320)
    lossless = {
        "colour.PNG": frame,
        "grey é.bmp": frame[:99, :77, 1],
        "deep.tif": frame.astype(np.uint16) * 16,
        "alpha.png": np.dstack([frame, alpha]),
    }
    for name, picture in {**lossless, "photo.JPG": frame}.items():
        cv2.imwrite(str(study / name), picture)
    for stray in ("notes.txt", "._colour.PNG"):
        (study / stray).write_text("not a picture")

    assert "skipped 2" in cli("clean", study, "out").stderr
    out = study.with_name("out")
    assert {path.name for path in out.glob("[!.]*")} == {*lossless, "photo.JPG"}
    assert np.array_equal(read(out / "alpha.png"), np.dstack([best(frame), alpha]))
    for name in list(lossless)[:3]:
        assert np.array_equal(read(out / name), best(lossless[name]))
    assert psnr(read(out / "photo.JPG"), best(read(study / "photo.JPG"))) > 42


def test_every_page_of_a_tiff_is_cleaned(cli, tmp_path, phantom, best):
    pages = [phantom.noisy(number) for number in range(3)]
    cv2.imwritemulti(str(tmp_path / "in.tif"), pages)
    cli("clean", "in.tif", "out.tif")
    assert np.array_equal(
        cv2.imreadmulti(str(tmp_path / "out.tif"), flags=-1)[1], [*map(best, pages)]
    )
    assert "3 pages" in cli("clean", "in.tif", "out.png", status=2).stderr


def test_a_jpeg_with_an_orientation_tag_is_shown_the_same_way_up(cli, tmp_path, phantom):
    jpeg = cv2.imencode(".jpg", phantom.clean(0))[1].tobytes()
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    (tmp_path / "in.jpg").write_bytes(
        jpeg[:2] + struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif + jpeg[2:]
    )
    cli("clean", "in.jpg", "out.png")
    assert psnr(read(tmp_path / "out.png"), np.rot90(phantom.clean(0), -1)) > 35


@pytest.mark.parametrize("name", ["bad.png", "bad.jpg", "bad.tif", "bad.bmp"])
def test_a_cut_picture_is_named_and_the_others_are_cleaned(cli, study, phantom, name):
    for each in (name, "good.png"):
        cv2.imwrite(str(study / each), phantom.noisy(0))
    (study / name).write_bytes((study / name).read_bytes()[:9000])
    assert f"{name} is damaged" in cli("clean", study, "out", status=1).stderr
    assert [path.name for path in study.with_name("out").glob("[!.]*")] == ["good.png"]


def test_a_jpeg_with_a_hole_is_not_passed_off_as_whole(cli, tmp_path, phantom):
    jpeg = cv2.imencode(".jpg", phantom.noisy(0))[1].tobytes()
    (tmp_path / "in.jpg").write_bytes(jpeg[:9000] + jpeg[15000:])
    (line,) = cli("clean", "in.jpg", "out.png", status=1).stderr.splitlines()
    assert "in.jpg is damaged" in line


@pytest.mark.parametrize(
    ("picture", "cause"),
    [(np.zeros((2, 8193), np.uint8), "8192"), (np.zeros((8, 8), np.complex64), "complex64")],
)
def test_a_picture_past_the_limits_gets_one_line(cli, tmp_path, picture, cause):
    tifffile.imwrite(tmp_path / "in.tif", picture)
    (line,) = cli("clean", "in.tif", "out.tif", status=1).stderr.splitlines()
    assert "in.tif" in line
    assert cause in line


def test_overwrite_replaces_only_the_pictures_of_the_same_name(cli, study, phantom):
    cv2.imwrite(str(study / "a.png"), phantom.noisy(0))
    out = study.with_name("out")
    out.mkdir()
    for name in ("a.png", "report.txt"):
        (out / name).write_text("earlier")
    assert "--overwrite" in cli("clean", study, out, status=1).stderr
    assert "the same" in cli("clean", study, study, "--overwrite", status=2).stderr
    cli("clean", study, out, "--overwrite")
    assert read(out / "a.png").shape == (240, 320, 3)
    assert (out / "report.txt").read_text() == "earlier"


def test_an_empty_folder_is_an_error(cli, study):
    assert "holds no PNG" in cli("clean", study, "out", status=1).stderr


@pytest.mark.parametrize("source", ["in.jpg", "in.png", "in.tif"])
@pytest.mark.parametrize("name", ["out.jpg", "out.png", "out.tif"])
def test_orientation_profile_and_scale_survive(tmp_path, pictures, copy_to, source, name):
    exif = Image.Exif()
    exif.update({ORIENTATION: 6, MAKE: "Scope Co"})
    Image.fromarray(pictures[0]).save(
        tmp_path / source, exif=exif, icc_profile=PROFILE, dpi=(300, 300)
    )
    with Image.open(tmp_path / source) as old, Image.open(copy_to(old.filename, name)) as new:
        assert new.info["icc_profile"] == PROFILE
        assert new.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert new.getexif()[MAKE] == "Scope Co"
        before, after = (np.asarray(ImageOps.exif_transpose(each)) for each in (old, new))
    assert before.shape == (128, 96, 3)
    assert psnr(after, before) > (36 if name == "out.jpg" else 99)


@pytest.mark.parametrize("name", ["out.jpg", "out.png", "out.tif", "out.bmp"])
def test_a_picture_says_what_made_it(tmp_path, pictures, copy_to, name):
    cv2.imwrite(str(tmp_path / "in.png"), pictures[0])
    result = copy_to(tmp_path / "in.png", name, strength=0.5)
    assert re.search(rb"whitener-edge [\d.]+: model best .* strength 0.5", result.read_bytes())
    assert read(result).shape == pictures[0].shape


def test_a_jpeg_comes_back_finely_quantised_with_full_chroma(tmp_path, pictures, copy_to):
    Image.fromarray(pictures[0]).save(tmp_path / "in.jpg", quality=60)
    Image.fromarray(pictures[0]).save(tmp_path / "95.jpg", quality=95)
    with (
        Image.open(copy_to(tmp_path / "in.jpg", "out.jpg")) as new,
        Image.open(tmp_path / "95.jpg") as least,
    ):
        assert JpegImagePlugin.get_sampling(new) == 0
        assert np.all(np.less_equal(new.quantization[0], least.quantization[0]))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_every_mode_keeps_its_look(tmp_path, pictures, copy_to, mode, suffix):
    image = Image.fromarray(np.dstack([pictures[0], pictures[1][..., 0]]))
    image = image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)
    image.save(source := tmp_path / f"in.{suffix}")
    with Image.open(copy_to(source, f"out.{suffix}")) as result:
        assert result.mode == {"1": "L", "P": "RGB"}.get(mode, mode)
        assert np.array_equal(result.convert("RGBA"), image.convert("RGBA"))


def test_a_png_keeps_its_text_gamma_and_16_bits_of_colour(tmp_path, pictures, copy_to, best):
    deep = pictures[0].astype(np.uint16) * 250
    content, chunks = cv2.imencode(".png", deep)[1].tobytes(), io.BytesIO()
    PngImagePlugin.putchunk(chunks, b"gAMA", struct.pack(">I", 100_000))
    PngImagePlugin.putchunk(last := io.BytesIO(), b"tEXt", b"Site\0ileum")
    parts = [content[:33], chunks.getvalue(), content[33:-12], last.getvalue(), content[-12:]]
    (tmp_path / "in.png").write_bytes(b"".join(parts))
    result = copy_to(tmp_path / "in.png", "out.png", strength=1)
    assert np.array_equal(read(result), best(deep))
    with Image.open(result) as image:
        assert (image.info["gamma"], image.text["Site"]) == (1, "ileum")


@pytest.mark.parametrize(
    "how",
    [
        {"compression": "lzw", "predictor": True},
        {"tile": (32, 32), "compression": "zlib"},
        {"byteorder": ">", "bigtiff": True},
        {"planarconfig": "separate"},
    ],
)
def test_a_tiff_gives_the_same_however_it_is_stored(tmp_path, pictures, copy_to, best, how):
    deep = pictures[0].astype(np.uint16) * 16
    stored = np.moveaxis(deep[..., ::-1], 2, 0) if "planarconfig" in how else deep[..., ::-1]
    tifffile.imwrite(tmp_path / "in.tif", stored, photometric="rgb", **how)
    result = tifffile.imread(copy_to(tmp_path / "in.tif", "out.tif", strength=1))
    assert np.array_equal(result[..., ::-1], best(deep))


@pytest.mark.parametrize("order", "<>")
def test_an_imagej_stack_keeps_its_axes_and_scale(tmp_path, pictures, copy_to, order):
    stack = np.array(pictures)[:6, ..., 0].reshape(3, 2, 96, 128)
    facts = {"axes": "TCYX", "unit": "um", "Info": "probe 4"}
    tifffile.imwrite(
        tmp_path / "in.tif",
        stack,
        imagej=True,
        byteorder=order,
        resolution=(2.5, 2.5),
        metadata=facts,
    )
    with tifffile.TiffFile(copy_to(tmp_path / "in.tif", "out.tif")) as result:
        assert np.array_equal(result.asarray(), stack)
        assert result.series[0].axes == "TCYX"
        assert result.imagej_metadata["Info"] == "probe 4"
        assert result.pages.first.get_resolution() == (2.5, 2.5)


def test_a_cut_tiff_gives_its_first_pages(tmp_path, pictures):
    with tifffile.TiffWriter(source := tmp_path / "in.tif") as writer:
        for picture in pictures:
            writer.write(picture, metadata=None)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 9 // 16])
    outcome = clean(source, tmp_path / "out.tif")
    assert outcome.frames == len(tifffile.imread(tmp_path / "out.tif")) == 4
    assert "missing: 5" in outcome.problems[0]
    assert "cut off" in outcome.problems[1]


def test_a_picture_is_read_by_its_content(tmp_path, pictures, copy_to):
    (tmp_path / "in.png").write_bytes(jpeg := cv2.imencode(".jpg", pictures[0])[1].tobytes())
    result = copy_to(tmp_path / "in.png", "out.png")
    assert np.array_equal(read(result), cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1))
