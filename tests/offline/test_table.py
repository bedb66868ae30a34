"""The table of `clean` and `score`, and its plain measures."""

import csv

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import with_white_noise, write_video

from whitener_edge.offline import clean
from whitener_edge.offline.measures import RepeatFinder, in_levels, look_of, noise_of
from whitener_edge.offline.table import TableRow, write_table


def rows_of(table):
    with table.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return [float(row[name]) for row in rows]


@pytest.fixture
def archive(tmp_path, phantom):
    scene = phantom.clean(0)[56:184, 96:224]
    noisy = with_white_noise(scene, 15)
    (tmp_path / "in").mkdir()
    frames = [noisy, noisy, with_white_noise(scene, 5, 1), scene * 0, scene * 0 + 255]
    write_video(tmp_path / "in/a.mkv", frames, rate=2)
    cv2.imwrite(str(tmp_path / "in/=1+2.png"), noisy)
    (tmp_path / "in/z.mkv").write_bytes(b"damaged")
    return tmp_path / "in"


def test_clean_gives_a_row_for_each_frame_and_problem(tmp_path, archive):
    clean(archive, tmp_path / "out", model="fast", table=tmp_path / "t.csv")
    still, *video, failed = rows_of(tmp_path / "t.csv")
    assert (still["file"], still["frame"], still["seconds"]) == ("./=1+2.png", "1", "")
    assert (failed["file"], failed["status"], failed["frame"]) == ("z.mkv", "failed", "")
    assert str(tmp_path) not in failed["problem"]
    assert {row["status"] for row in video} == {"cleaned"}
    assert column(video, "seconds") == [0, 0.5, 1, 1.5, 2]
    assert column(video, "repeats") == [0, 1, 0, 0, 0]
    assert column(video, "noise_before") == pytest.approx([15, 15, 5, 0, 0], abs=1.5)
    assert max(column(video, "noise_after")) < 3
    assert column(video, "brightness")[3:] == pytest.approx([0, 255], abs=1)
    assert column(video, "burnt_out") == pytest.approx([0, 0, 0, 0, 1], abs=0.05)
    assert min(column(video, "score")[:3]) > max(column(video, "score")[3:])


def test_score_writes_the_same_columns(cli, tmp_path, archive):
    cli("score", "in", "--table", "t.csv", status=1)
    _, *video, failed = rows_of(tmp_path / "t.csv")
    assert (list(failed), failed["status"]) == (list(TableRow._fields), "failed")
    assert column(video, "frame") == [1, 2, 3, 4, 5]
    assert column(video, "repeats") == [0, 1, 0, 0, 0]
    assert np.argmax(column(video, "score")) == 2
    assert "already exists" in cli("score", "in", "--table", "t.csv", status=1).stderr


@given(st.sampled_from("=+-@\t\r '\"0"), st.text('=1,;"\n.eé', max_size=6))
def test_a_name_is_never_a_formula_or_a_number(tmp_path_factory, first, rest):
    table = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(table, [TableRow(first + rest, None, None, "failed", problem=first + rest)])
    (row,) = rows_of(table)
    assert (row["file"], row["problem"]) == (f"./{first}{rest}", f"Problem: {first}{rest}")


def test_sharpness_falls_with_blur_and_a_border_hides_no_noise(phantom):
    scene = phantom.clean(0)[60:180, 80:240]
    blurs = [in_levels(cv2.GaussianBlur(scene, (0, 0), width), 255) for width in (0.1, 2, 6)]
    assert (np.diff([look_of(each).sharpness for each in blurs]) < 0).all()
    bordered = np.pad(with_white_noise(scene, 10), [(0, 0), (200, 200), (0, 0)])
    assert noise_of(in_levels(bordered, 255)) == pytest.approx(10, rel=0.15)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([(), (3,)]))
def test_any_frame_can_be_measured(height, width, channels):
    levels = in_levels(
        np.random.default_rng(0).integers(4096, size=(height, width, *channels)), 4095
    )
    finder = RepeatFinder()
    assert np.isfinite([*look_of(levels), noise_of(levels)]).all()
    assert (finder(levels), finder(levels)) == (False, True)
