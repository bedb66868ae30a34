import os
import re
import sys
from html.parser import HTMLParser
from urllib.request import urlopen

import cv2
import numpy as np
import pytest
from samples import read_video, with_white_noise, write_video

from whitener_edge.errors import ArgumentError, WhitenerError
from whitener_edge.media.listing import LEDGER_NAME
from whitener_edge.offline import clean
from whitener_edge.offline.cleaning.plan import plan_for


def names_in(folder):
    """Without the ledger."""
    return {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if path.is_file() and path.name != LEDGER_NAME
    }


def add_pictures(folder, names, picture):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).write_bytes(cv2.imencode(os.path.splitext(name)[1], picture)[1].tobytes())
    return folder


def test_one_bad_study_does_not_stop_a_batch(cli, tmp_path, pictures):
    studies = add_pictures(tmp_path / "studies/c/frames", ["1.jpg"], pictures[0]).parent.parent
    write_video(studies / "b.AVI", pictures)
    write_video(studies / "c/d.mp4", pictures, "libx264", "yuv420p")
    (studies / "a.mp4").write_bytes(b"not a video")
    (studies / "c/Thumbs.db").write_bytes(b"stray")
    (studies / "c/round").symlink_to(studies)
    os.mkfifo(studies / "pipe.mkv")
    done = cli("clean", "studies", "out", status=1)
    assert "17 frames" in done.stdout
    assert "skipped 2" in done.stderr
    assert re.search(r"error: .*studies/a.mp4", done.stderr)
    assert names_in(tmp_path / "out") == {"b.mkv", "c/d.mp4", "c/frames/1.jpg"}
    assert len(read_video(tmp_path / "out/b.mkv")) == 8
    assert sorted(os.listdir(tmp_path)) == ["out", "studies"]


def test_files_are_taken_in_natural_order(tmp_path, pictures):
    names = ["f2.png", "F9.png", "f10.png", "f010b.png", "g1.png"]
    study = add_pictures(tmp_path / "study", names, pictures[0])
    assert [task.name for task in plan_for(study, tmp_path / "out", None).tasks] == names


def test_format_png_is_exact_and_gives_each_picture_its_own_name(tmp_path, pictures, best):
    study = add_pictures(tmp_path / "study", ["a.jpg", "A.png", "b.JPG", "c.tif"], pictures[0])
    cv2.imwritemulti(str(study / "pages.tif"), pictures[:2])
    assert not clean(study, tmp_path / "out", format="png").problems
    assert names_in(tmp_path / "out") == {"a.jpg.png", "A.png", "b.png", "c.png", "pages.tif"}
    result = cv2.imread(str(tmp_path / "out/b.png"))
    assert np.array_equal(result, best(cv2.imread(str(study / "b.JPG"))))


def test_an_output_inside_its_input_is_not_cleaned_again(tmp_path, pictures):
    study = add_pictures(tmp_path / "study", ["a.png"], pictures[0])
    for _ in range(2):
        assert clean(study, study / "clean", overwrite=True).frames == 1
    assert names_in(study) == {"a.png", "clean/a.png"}


def test_no_output_replaces_an_input(tmp_path, pictures):
    originals = add_pictures(tmp_path / "originals", ["a.png"], pictures[0])
    (links := tmp_path / "links").mkdir()
    (links / "a.png").symlink_to(originals / "a.png")
    nested = add_pictures(tmp_path / "raw/raw", ["a.png"], pictures[0]).parent
    add_pictures(nested, ["a.png"], pictures[1])
    for source, target in [(links, originals), (nested, tmp_path)]:
        with pytest.raises(ArgumentError, match="the same as"):
            clean(source, target, overwrite=True)
    assert np.array_equal(cv2.imread(str(originals / "a.png")), pictures[0])
    assert np.array_equal(cv2.imread(str(nested / "a.png")), pictures[1])


@pytest.mark.parametrize(
    ("source", "target", "options", "cause"),
    [
        ("study", "out.mkv", {}, "the output of a folder is a folder"),
        ("study", "out", {"format": "gif"}, "unknown format"),
        ("study", "out", {"report": "study/a.png"}, "name it .html"),
        ("study/a.png", "out.jpg", {"format": "png"}, "--format is png"),
    ],
)
def test_wrong_usage_writes_nothing(
    tmp_path, monkeypatch, pictures, source, target, options, cause
):
    monkeypatch.chdir(add_pictures(tmp_path / "study", ["a.png"], pictures[0]).parent)
    with pytest.raises(ArgumentError, match=cause):
        clean(source, target, **options)
    assert os.listdir() == ["study"]


def test_dicom_without_its_extra_gets_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom", None)
    (tmp_path / "IM1").write_bytes(bytes(128) + b"DICM")
    with pytest.raises(WhitenerError, match=r"pip install .*dicom"):
        clean(tmp_path / "IM1", tmp_path / "out.dcm")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


@pytest.mark.parametrize("grey", [False, True])
def test_the_report_shows_what_was_done(tmp_path, phantom, best, grey):
    scene = phantom.clean(0)[60:156, 80:208, 1 if grey else slice(None)]
    frames = [with_white_noise(scene, 20 if number == 8 else 4, number) for number in range(12)]
    source = write_video(
        tmp_path / "in.mkv", frames, rate=2, **{"pix_fmt": "gray", "given": "gray"} if grey else {}
    )
    clean(source, tmp_path / "out.mkv", precision="int8", report=tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "Frame 9 at 0:00:04.0" in page.text
    assert len(page.all("input")) == 6
    addresses = [each.get("src") or each.get("href") for _, each in page.tags]
    assert all(each.startswith("data:") for each in filter(None, addresses))

    shown = [
        cv2.imdecode(np.frombuffer(urlopen(each["src"]).read(), np.uint8), cv2.IMREAD_UNCHANGED)
        for each in page.all("img")
    ]
    place = [np.array_equal(each, frames[8]) for each in shown].index(True)
    *_, result = map(best.stream(), frames[:9])
    assert np.array_equal(shown[place - 1], result)
    removed = 128 + 4 * (frames[8].astype(int) - result)
    assert np.array_equal(shown[place + 1], removed.clip(0, 255))

    heights = [1 - float(each.split(",")[1]) for each in page.all("polyline")[0]["points"].split()]
    assert np.argmax(heights) == 8
    assert heights[8] == pytest.approx(5 * heights[0], rel=0.3)


def test_names_in_the_report_stay_text(cli, tmp_path, pictures):
    markup = "<b onclick=x>{{7}}&amp;[red]\"'"
    study = add_pictures(tmp_path / markup / markup, [f"{markup}.png", "\udce9.png"], pictures[0])
    (study / f"{markup}.jpg").write_text("broken")
    done = cli("clean", markup, "out", "--report", "out/report.html", status=1)
    assert f"{markup}.jpg is damaged" in done.stderr
    page = Page(tmp_path / "out/report.html")
    assert not page.all("b")
    assert f"{markup}.png" in page.text
    assert f"{markup}.jpg is damaged" in page.text


def test_the_report_ranks_the_studies_and_names_what_was_left(tmp_path, phantom):
    scene, archive = phantom.clean(0)[60:108, 80:144], tmp_path / "in"
    for number in range(14):
        add_pictures(archive / f"s{number}", ["a.png"], with_white_noise(scene, 3 + 2 * number))
    (archive / "lost.capsule").write_text("unknown")
    (archive / "broken.mkv").write_text("broken")
    clean(archive, tmp_path / "out", model="fast", jobs=1, report=tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    summary = page.text[: page.text.index("The noise level is")]
    assert re.findall(r"\bs\d+(?=\n)", summary) == ["s13", "s12", "s11", "s10", "s9"]
    assert all(name in summary for name in ("broken.mkv", "lost.capsule"))
    assert re.findall(r"\d+\. (s\d+)", page.text) == [f"s{n}" for n in range(13, 1, -1)]
    assert len(page.all("input")) == 12
    assert str(tmp_path) not in page.text


def test_the_report_shows_12_bits_at_full_brightness(tmp_path, saved, pictures):
    pytest.importorskip("pydicom", reason="needs the dicom extra")
    from dicoms import dataset

    grey = pictures[0][..., 2]
    source = saved(dataset([grey * np.uint16(16)], "MONOCHROME2", BitsStored=16, HighBit=15))
    clean(source, tmp_path / "out.dcm", model="fast", report=tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    for each in page.all("img")[:2]:
        shown = cv2.imdecode(np.frombuffer(urlopen(each["src"]).read(), np.uint8), 0)
        assert shown.mean() == pytest.approx(grey.mean(), abs=2)
    assert float(re.search(r"Mean noise level: (\d+\.\d+)", page.text)[1]) > 2
