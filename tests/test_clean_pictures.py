import struct

import cv2
import numpy as np
import pytest

from whitener_edge.metrics import psnr


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study").mkdir()
    return tmp_path / "study"


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def test_a_mixed_folder_comes_back_with_the_same_names_and_kinds(cli, study, phantom, denoise):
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
    assert {path.name for path in out.iterdir()} == {*lossless, "photo.JPG"}
    assert np.array_equal(read(out / "alpha.png"), np.dstack([denoise(frame), alpha]))
    for name in list(lossless)[:3]:
        assert np.array_equal(read(out / name), denoise(lossless[name]))
    assert psnr(read(out / "photo.JPG"), denoise(read(study / "photo.JPG"))) > 42


def test_every_page_of_a_tiff_is_cleaned(cli, tmp_path, phantom, denoise):
    pages = [phantom.noisy(number) for number in range(3)]
    cv2.imwritemulti(str(tmp_path / "in.tif"), pages)
    cli("clean", "in.tif", "out.tif")
    assert np.array_equal(
        cv2.imreadmulti(str(tmp_path / "out.tif"), flags=-1)[1], [*map(denoise, pages)]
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
    assert [path.name for path in study.with_name("out").iterdir()] == ["good.png"]


def test_a_jpeg_with_a_hole_is_not_passed_off_as_whole(cli, tmp_path, phantom):
    jpeg = cv2.imencode(".jpg", phantom.noisy(0))[1].tobytes()
    (tmp_path / "in.jpg").write_bytes(jpeg[:9000] + jpeg[15000:])
    (line,) = cli("clean", "in.jpg", "out.png", status=1).stderr.splitlines()
    assert "in.jpg is damaged" in line


@pytest.mark.parametrize(
    ("picture", "cause"),
    [(np.zeros((2, 8193), np.uint8), "8192"), (np.zeros((8, 8), np.float32), "float32")],
)
def test_a_picture_past_the_limits_gets_one_line(cli, tmp_path, picture, cause):
    cv2.imwrite(str(tmp_path / "in.tif"), picture)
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
