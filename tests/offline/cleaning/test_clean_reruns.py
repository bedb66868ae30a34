"""A later `clean` of a folder does only what is new, and replaces nothing without leave."""

import os
import shutil
import sqlite3
from contextlib import closing

import cv2
import pytest
from samples import write_video
from stopping import stop_after

from whitener_edge.errors import ExistsError, MediaError
from whitener_edge.media.listing import LEDGER_NAME
from whitener_edge.offline import clean

FAST = {"model": "fast"}


@pytest.fixture
def archive(tmp_path, pictures):
    (tmp_path / "in/c").mkdir(parents=True)
    write_video(tmp_path / "in/a.mkv", pictures[:3])
    write_video(tmp_path / "in/b.mkv", pictures[3:6])
    for number in range(2):
        cv2.imwrite(str(tmp_path / f"in/c/{number}.bmp"), pictures[number])
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path, archive):
    clean(archive, tmp_path / "out", **FAST)
    return tmp_path / "out"


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != LEDGER_NAME)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_only_new_changed_and_missing_files_are_cleaned(tmp_path, archive, out, pictures):
    untouched = (out / "b.mkv").stat().st_ino
    write_video(archive / "d.mkv", pictures[:2])
    cv2.imwrite(str(archive / "c/1.bmp"), pictures[7])  # of the same size
    (out / "a.mkv").unlink()
    outcome = clean(archive, out, **FAST)
    assert outcome.planned == {"a.mkv": "new", "d.mkv": "new", "c/1.bmp": "changed"}
    assert (outcome.unchanged, outcome.frames, outcome.resumed, outcome.problems) == (2, 10, 4, [])
    assert (out / "b.mkv").stat().st_ino == untouched
    clean(archive, tmp_path / "whole", **FAST)
    assert files_in(out) == files_in(tmp_path / "whole")
    assert not clean(archive, out, overwrite=True, **FAST).planned
    assert len(clean(archive, out, overwrite=True, restart=True, **FAST).planned) == 5


def test_a_copied_archive_and_a_new_release_change_nothing(tmp_path, archive, out, monkeypatch):
    copies = [
        shutil.copytree(each, tmp_path / "new" / each.name, copy_function=shutil.copyfile)
        for each in (archive, out)
    ]
    monkeypatch.setattr("importlib.metadata.version", lambda _: "99")
    outcome = clean(*copies, **FAST)
    assert (outcome.planned, outcome.problems, outcome.unchanged) == ({}, [], 4)
    monkeypatch.setattr("hashlib.file_digest", pytest.fail)  # the new times were recorded
    assert clean(*copies, **FAST).unchanged == 4


@pytest.mark.parametrize("change", [{"strength": 0.5}, {"model": "best"}, {"precision": "fp16"}])
def test_outputs_of_other_settings_are_named_and_kept(archive, out, pictures, change):
    before = files_in(out)
    write_video(archive / "d.mkv", pictures[:2])
    outcome = clean(archive, out, **FAST | change)
    assert (outcome.planned, len(outcome.outdated)) == ({"d.mkv": "new"}, 4)
    assert f"a.mkv was made with another --{next(iter(change))}, and" in outcome.problems[0]
    assert before.items() < files_in(out).items()
    assert len(clean(archive, out, overwrite=True, **FAST | change).planned) == 4
    assert not before.items() & files_in(out).items()


def test_an_edited_or_foreign_output_is_kept(archive, out, pictures):
    edited = bytearray((out / "c/0.bmp").read_bytes())
    edited[200] ^= 1
    (out / "c/0.bmp").write_bytes(edited)
    cv2.imwrite(str(archive / "c/0.bmp"), pictures[5])
    write_video(archive / "d.mkv", pictures[:2])
    (out / "d.mkv").write_text("precious")
    assert clean(archive, out, **FAST).outdated == ["d.mkv", "c/0.bmp"]
    assert ((out / "c/0.bmp").read_bytes(), (out / "d.mkv").read_text()) == (edited, "precious")


def test_the_output_of_a_deleted_input_is_not_replaced_by_its_namesake(archive, out, pictures):
    (archive / "a.mkv").unlink()
    write_video(archive / "a.avi", pictures[4:])
    before = files_in(out)
    assert "was made from a.mkv" in clean(archive, out, **FAST).problems[0]
    assert files_in(out) == before


def test_a_file_that_appears_meanwhile_is_kept_and_so_is_the_work(tmp_path, archive):
    (out := tmp_path / "out").mkdir()
    outcome = clean(archive, out, progress=lambda *_: (out / "a.mkv").write_text("mine"), **FAST)
    assert (outcome.outdated, (out / "a.mkv").read_text()) == (["a.mkv"], "mine")
    assert (out / "b.mkv").exists()
    outcome = clean(archive, out, overwrite=True, **FAST)
    assert (outcome.planned, outcome.frames) == ({}, 8)
    assert sorted(os.listdir(out)) == [LEDGER_NAME, "a.mkv", "b.mkv", "c"]


def test_a_stopped_replacement_is_not_published_without_leave(archive, out):
    before = files_in(out)
    stop_after(5, archive, out, overwrite=True, strength=0.5, **FAST)
    assert len(clean(archive, out, strength=0.5, **FAST).outdated) == 4
    assert before.items() <= files_in(out).items()
    assert clean(archive, out, overwrite=True, strength=0.5, **FAST).resumed == 4


def test_only_a_folder_of_earlier_outputs_is_added_to(tmp_path, archive, out, pictures):
    (out / LEDGER_NAME).unlink()  # as release 0.11 left it
    write_video(archive / "d.mkv", pictures[:2])
    outcome = clean(archive, out, **FAST)
    assert (outcome.planned, len(outcome.outdated)) == ({"d.mkv": "new"}, 4)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/notes.txt").touch()
    with pytest.raises(ExistsError):
        clean(archive, tmp_path / "other", **FAST)


def test_a_dry_run_lists_and_writes_nothing(cli, tmp_path, archive, out, pictures):
    write_video(archive / "d.mkv", pictures[:2])
    before = files_in(tmp_path), (out / LEDGER_NAME).read_bytes()
    lines = cli("clean", "in", "out", "--model", "fast", "--dry-run").stdout.splitlines()
    assert [line.split() for line in lines[:-1]] == [["new", "d.mkv"]]
    assert len(clean(archive, tmp_path / "deep/fresh", dry_run=True).planned) == 5
    assert (files_in(tmp_path), (out / LEDGER_NAME).read_bytes()) == before
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]


def test_a_rerun_replaces_its_own_pages_unless_they_were_edited(tmp_path, archive, out):
    pages = {"report": tmp_path / "r.html", "table": tmp_path / "t.csv"}
    for _ in range(2):
        assert not clean(archive, out, **pages, **FAST).planned
    assert pages["report"].read_text().count('alt="After"') == 8
    pages["table"].write_text("my notes")
    with pytest.raises(ExistsError, match=r"t\.csv"):
        clean(archive, out, **pages, **FAST)


def test_a_damaged_or_later_ledger_is_named(archive, out):
    with closing(sqlite3.connect(out / LEDGER_NAME)) as ledger:
        ledger.execute("PRAGMA user_version=2")
    with pytest.raises(MediaError, match="later release"):
        clean(archive, out, **FAST)
    (out / LEDGER_NAME).write_text("rubbish" * 999)
    with pytest.raises(MediaError, match=f"delete .*{LEDGER_NAME}"):
        clean(archive, out, **FAST)
