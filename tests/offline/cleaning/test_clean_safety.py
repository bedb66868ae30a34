"""`clean` mixes no studies, replaces no original, and opens no private file to other users."""

import os
import shutil
import sys

import cv2
import numpy as np
import pytest
from samples import with_white_noise, write_video
from stopping import stop_after

from whitener_edge.errors import ArgumentError, MediaError
from whitener_edge.offline import clean
from whitener_edge.staging import staged

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix permissions")


def dim_slices(count=3):
    """Alike enough to be merged. Only the first has foci."""
    y, x = np.indices((96, 128))
    ground = 30 + 10 * np.sin(x / 9) * np.cos(y / 11)
    foci = 14 * (np.hypot(y % 24 - 12, x % 24 - 12) < 2.5)
    return [with_white_noise(ground + foci * (not n), 8, n) for n in range(count)]


def put(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), picture)
    return path


def mode_of(path):
    return path.stat().st_mode & 0o777


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("name", ["z{}.tif", "frame_000{}.png"])
@pytest.mark.parametrize("enhance", [False, True])
def test_a_loose_picture_is_the_same_alone_and_in_a_folder(tmp_path, name, enhance):
    for number, (picture, gain) in enumerate(zip(dim_slices(), (400, 16, 16), strict=True)):
        put(tmp_path / "stack" / name.format(number), picture * np.uint16(gain))
    for out, sequence in (("out", False), ("merged", True)):
        clean(tmp_path / "stack", tmp_path / out, enhance=enhance, sequence=sequence)
    for each in (name.format(1), name.format(2)):
        clean(tmp_path / "stack" / each, tmp_path / each, enhance=enhance)
        assert (tmp_path / each).read_bytes() == (tmp_path / "out" / each).read_bytes()
    alone, merged = (cv2.imread(str(tmp_path / out / each), -1) for out in ("out", "merged"))
    assert (alone != merged).any()


@pytest.mark.parametrize(
    "other",
    [
        {"PatientID": "B"}, {"PatientName": "B"}, {"StudyInstanceUID": "1.9"},
        {"SeriesInstanceUID": "1.9"},
    ],
)  # fmt: skip
@pytest.mark.parametrize("options", [{}, {"sequence": True, "enhance": True}])
def test_nothing_crosses_a_patient_study_or_series(tmp_path, saved, other, options):
    pytest.importorskip("pydicom", reason="needs the dicom extra")
    from dicoms import dataset

    for folder in ("mixed", "own"):
        (tmp_path / folder).mkdir()
    for number, picture in enumerate(dim_slices(4)):
        is_own = number % 2
        data = dataset(
            [picture * np.uint16(16 if is_own else 70)], "MONOCHROME2", **{} if is_own else other
        )
        file = saved(data, f"mixed/{number}.dcm")
        if is_own:
            shutil.copy(file, tmp_path / "own")
    for folder in ("mixed", "own"):
        clean(tmp_path / folder, tmp_path / f"{folder}-out", **options)
    for name in ("1.dcm", "3.dcm"):
        mixed, own = (tmp_path / f"{folder}-out" / name for folder in ("mixed", "own"))
        assert mixed.read_bytes() == own.read_bytes()


def test_dip_chooses_the_worst_frames_of_each_series(tmp_path, saved):
    pytest.importorskip("pydicom", reason="needs the dicom extra")
    pytest.importorskip("torch", reason="needs the train extra")
    from dicoms import dataset

    (tmp_path / "disc").mkdir()
    for number, picture in enumerate(dim_slices(2)):
        saved(dataset([picture[:40, :40]], "MONOCHROME2", PatientID=str(number)), f"disc/{number}")
    assert clean(tmp_path / "disc", tmp_path / "out", dip="worst:1").fitted == 2


def test_the_slices_of_one_dicom_file_are_not_merged(through, best):
    from dicoms import dataset

    data = dataset(dim_slices(), "MONOCHROME2", SOPClassUID="1.2.840.10008.5.1.4.1.1.4.1")
    del data.FrameTime, data.FrameIncrementPointer
    assert np.array_equal(through(data, strength=1).pixel_array, list(map(best, dim_slices())))


@pytest.mark.parametrize("name", ["001.png", "other.png", "deeper/001.png"])
def test_an_output_folder_inside_the_input_may_hold_no_original(tmp_path, pictures, name):
    put(tmp_path / "study/001.png", pictures[0])
    original = put(tmp_path / "study/day2" / name, pictures[1])
    (tmp_path / "link").symlink_to("study/day2")
    for target in ("study/day2", "link"):
        with pytest.raises(ArgumentError, match="holds the original"):
            clean(tmp_path / "study", tmp_path / target, overwrite=True)
    assert np.array_equal(cv2.imread(str(original)), pictures[1])


def test_an_output_folder_around_the_input_keeps_its_originals(tmp_path, pictures):
    put(tmp_path / "study/day2/001.png", pictures[0])
    original = put(tmp_path / "study/001.png", pictures[1])
    with pytest.raises(ArgumentError, match="replace the original"):
        clean(tmp_path / "study/day2", tmp_path / "study", overwrite=True)
    original.unlink()
    for _ in range(2):
        assert clean(tmp_path / "study/day2", tmp_path / "study", overwrite=True).frames == 1


def test_earlier_outputs_are_not_denoised_again(cli, tmp_path, pictures):
    study = tmp_path / "study"
    for suffix in ("png", "jpg", "bmp", "tif", "webp", "ppm"):
        put(study / f"a.{suffix}", np.tile(pictures[0], (3, 3, 1)))
    write_video(study / "b.mkv", pictures[:2])
    write_video(study / "c.mp4", pictures[:2], "libx264", "yuv420p")
    assert clean(study, study / "first", model="fast").frames == 10
    assert "first/a.png" in cli("clean", study, study / "second", "--model", "fast").stderr
    assert sorted(os.listdir(study / "second")) == sorted(os.listdir(study / "first"))
    # A folder of nothing else is what the user means.
    assert clean(study / "first", tmp_path / "again", strength=0).frames == 10


def test_a_live_recording_is_an_original(cli, tmp_path, pictures):
    put(tmp_path / "study/a.png", pictures[0])
    cli("run", "--demo", "--size", "64x48", "--frames", 2, "--output", "study/day2/r.mkv")
    with pytest.raises(ArgumentError, match="holds the original"):
        clean(tmp_path / "study", tmp_path / "study/day2", overwrite=True)


def test_a_report_that_cannot_be_written_fails_before_the_work(tmp_path, pictures):
    source = put(tmp_path / "a.png", pictures[0])
    with pytest.raises(MediaError, match="cannot write"):
        clean(source, tmp_path / "b.png", report=source / "r.html", progress=pytest.fail)
    assert os.listdir(tmp_path) == ["a.png"]


@unix_only
@pytest.mark.parametrize(
    ("of_input", "of_replaced", "wanted"),
    [(0o600, None, 0o600), (0o640, None, 0o640), (0o444, None, 0o644), (0o666, 0o600, 0o600)],
)
def test_an_output_is_no_more_open_than_its_input_or_what_it_replaces(
    tmp_path, pictures, of_input, of_replaced, wanted
):
    (source := put(tmp_path / "in.png", pictures[0])).chmod(of_input)
    outputs = target, page = tmp_path / "out.png", tmp_path / "r.html"
    for output in outputs if of_replaced else ():
        output.touch(of_replaced)
    clean(source, target, report=page, overwrite=True, model="fast")
    assert list(map(mode_of, outputs)) == [wanted] * 2


@unix_only
@pytest.mark.parametrize("exists", [False, True])
def test_private_folders_stay_private(tmp_path, pictures, exists):
    for folder in ("open", "closed"):
        put(tmp_path / "in" / folder / "a.png", pictures[0])
    (tmp_path / "in/closed").chmod(0o700)
    if exists:
        (tmp_path / "out").mkdir()
    clean(tmp_path / "in", tmp_path / "out", report=tmp_path / "r.html", model="fast")
    clean(tmp_path / "in/closed", tmp_path / "whole", model="fast")
    clean(tmp_path / "in/closed/a.png", tmp_path / "alone.png", model="fast")
    wanted = {
        "out": 0o755, "out/open": 0o755, "out/open/a.png": 0o644, "out/closed": 0o700,
        "out/closed/a.png": 0o600, "whole": 0o700, "alone.png": 0o600, "r.html": 0o600,
    }  # fmt: skip
    assert {name: mode_of(tmp_path / name) for name in wanted} == wanted


@unix_only
def test_another_group_gains_nothing(tmp_path, pictures):
    (source := put(tmp_path / "in.png", pictures[0])).chmod(0o640)
    groups = {*os.getgroups(), *[12345] * (os.geteuid() == 0)} - {source.stat().st_gid}
    if not groups:
        pytest.skip("needs a second group")
    os.chown(source, -1, groups.pop())
    clean(source, tmp_path / "out.png", model="fast")
    assert mode_of(tmp_path / "out.png") == 0o600


@unix_only
def test_the_work_folder_is_private(tmp_path, pictures):
    stop_after(3, write_video(tmp_path / "in.mkv", pictures), tmp_path / "out.mkv")
    assert list(map(mode_of, tmp_path.glob(".*"))) == [0o700]


@unix_only
def test_a_bundle_is_as_private_as_its_footage(tmp_path):
    (footage := tmp_path / "footage.mkv").touch(0o600)
    with staged(tmp_path / "bundle", False, [footage]) as folder:
        folder.mkdir()
        (folder / "weights").touch()
    assert [mode_of(tmp_path / name) for name in ("bundle", "bundle/weights")] == [0o700, 0o600]


@pytest.mark.parametrize(
    "wrong",
    [{"strength": "1"}, {"temporal": 0.5}, {"overwrite": "no"}, {"report": 5}, {"model": None}],
)
def test_an_argument_of_a_wrong_type_gets_one_line(tmp_path, pictures, wrong):
    with pytest.raises(ArgumentError, match=next(iter(wrong))):
        clean(put(tmp_path / "in.png", pictures[0]), tmp_path / "out.png", **wrong)
