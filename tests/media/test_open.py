"""Every reader goes through `media.open`, so each takes every kind of file."""

import cv2
import numpy as np
import pytest
import tifffile
from samples import write_video

from whitener_edge import WhitenerError, media
from whitener_edge.calibration.footage import read_footage
from whitener_edge.metrics import psnr
from whitener_edge.offline.evaluation import evaluate


@pytest.fixture(params=["video", "tiff", "dicom"])
def write(request, tmp_path, saved):
    def write(name, frames):
        if request.param == "video":
            return write_video(tmp_path / f"{name}.mkv", frames)
        rgb = np.stack(frames)[..., ::-1]
        if request.param == "tiff":
            tifffile.imwrite(tmp_path / f"{name}.tif", rgb, photometric="rgb")
            return tmp_path / f"{name}.tif"
        dicoms = pytest.importorskip("dicoms", reason="needs the dicom extra")
        return saved(dicoms.dataset(rgb.copy()), name)  # with no suffix, as archives name them

    return write


def test_every_frame_comes_in_order_as_bgr(write, pictures):
    with media.open(write("in", pictures)) as file:
        frames = list(file.whole_frames())
    assert [frame.number for frame in frames] == list(range(len(pictures)))
    assert np.array_equal([frame.pixels for frame in frames], pictures)


def test_reading_can_start_at_any_frame(write, pictures):
    with media.open(write("in", pictures)) as file:
        assert np.array_equal([frame.pixels for frame in file.frames(5)], pictures[5:])


def test_a_file_that_is_cut_off_is_not_read_as_whole(write, pictures):
    path = write("in", pictures)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(WhitenerError, match=path.name), media.open(path) as file:
        list(file.whole_frames())


def test_a_single_picture_is_a_still(tmp_path, pictures):
    cv2.imwrite(str(tmp_path / "in.png"), pictures[0])
    with media.open(tmp_path / "in.png") as file:
        assert file.is_still
        assert np.array_equal([frame.pixels for frame in file.whole_frames()], pictures[:1])


def test_calibration_reads_it(write, pictures):
    footage = read_footage(write("in", pictures))
    chosen = footage.for_calibration + footage.held_out
    assert len(chosen) >= 4
    assert {frame.tobytes() for frame in chosen} <= {frame.tobytes() for frame in pictures}


def test_eval_reads_it(write, pictures, phantom, denoise):
    truth = [phantom.clean(number)[60:156, 80:208].copy() for number in range(len(pictures))]
    rows = list(evaluate(write("noisy", pictures), write("clean", truth), denoise))
    assert [row.noisy_psnr for row in rows] == pytest.approx(list(map(psnr, pictures, truth)))
    assert all(row.psnr > row.noisy_psnr + 3 for row in rows)
