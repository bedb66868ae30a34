"""`clean` with real worker processes, on this machine and on a Dask cluster."""

import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import psutil
import pytest
from samples import write_video

from whitener_edge.errors import ArgumentError, BackendError, ExistsError
from whitener_edge.offline import clean
from whitener_edge.offline.cleaning.archive import crew
from whitener_edge.offline.dip import presets

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends Unix signals")
FAST = {"model": "fast"}
# A script with no `if __name__ == "__main__"`, as users write them.
CLIENT = """
import sys
from whitener_edge.offline import clean
where = {"scheduler": sys.argv[3]} if sys.argv[3:] else {"jobs": 2}
clean(*sys.argv[1:3], model="fast", progress=lambda _, frames: print(frames, flush=True), **where)
"""


@pytest.fixture(autouse=True)
def _no_gpu_in_workers(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None,
        env={"CUDA_VISIBLE_DEVICES": ""},
    ) as opened:  # fmt: skip
        yield opened


@pytest.fixture
def archive(tmp_path, pictures):
    (tmp_path / "in/stills").mkdir(parents=True)
    write_video(tmp_path / "in/a.mkv", pictures)
    write_video(tmp_path / "in/b.mp4", pictures, "libx264", "yuv420p")
    for number in range(40):
        cv2.imwrite(str(tmp_path / f"in/stills/{number}.png"), pictures[number // 2 % 8][:48, :64])
    return tmp_path / "in"


@pytest.fixture(scope="module")
def long_archive(tmp_path_factory, phantom):
    folder = tmp_path_factory.mktemp("long")
    frames = [phantom.noisy(number)[60:108, 80:144] for number in range(8)] * 75
    shutil.copy(write_video(folder / "a.avi", frames, "mjpeg", "yuvj420p"), folder / "b.avi")
    return folder


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, long_archive):
    clean(long_archive / "a.avi", whole := tmp_path_factory.mktemp("whole") / "a.mkv", **FAST)
    return dict.fromkeys(["a.mkv", "b.mkv"], whole.read_bytes())


def outputs_in(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def workers_of(pid):
    return [each for each in psutil.Process(pid).children() if "LokyProcess" in str(each.cmdline())]


@pytest.mark.parametrize("sequence", [False, True])
def test_any_workers_give_the_same_files(tmp_path, monkeypatch, archive, cluster, sequence):
    (archive / "c.mkv").write_bytes(b"damaged")
    monkeypatch.chdir(tmp_path)
    ways = {
        "one": {"jobs": 1},
        "two": {"jobs": 2},
        "dask": {"scheduler": cluster.scheduler_address},
    }
    for name, way in ways.items():
        shares = []
        outcome = clean(
            "in", name, sequence=sequence, table=f"{name}/t.csv", **way, **FAST,
            progress=lambda share, _, shares=shares: shares.append(share),
        )  # fmt: skip
        assert (outcome.frames, outcome.workers) == (56, 1 if name == "one" else 2)
        assert ["c.mkv" in each for each in outcome.problems] == [True]
        assert shares[-1] > 0.99
    assert (
        outputs_in(tmp_path / "one")
        == outputs_in(tmp_path / "two")
        == outputs_in(tmp_path / "dask")
    )


def test_fits_on_a_cluster_give_the_same_file(tmp_path, monkeypatch, pictures, cluster):
    pytest.importorskip("torch", reason="needs the train extra")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    short = replace(presets.PRESETS["default"], first_check=10, most_steps=10)
    monkeypatch.setitem(presets.PRESETS, "default", short)
    with cluster.get_client() as client:
        client.run(lambda: presets.PRESETS.update(default=short))
    source = write_video(tmp_path / "in.mkv", [each[:32, :32] for each in pictures[:3]])
    for name, way in {"one": {"jobs": 1}, "dask": {"scheduler": cluster.scheduler_address}}.items():
        assert clean(source, tmp_path / f"{name}.mkv", dip="1,3", **way).fitted == 2
    assert (tmp_path / "one.mkv").read_bytes() == (tmp_path / "dask.mkv").read_bytes()


def test_killed_workers_lose_nothing(tmp_path, long_archive, undisturbed):
    kills = []

    def kill_a_worker(_, frames):
        is_due = len(kills) < 2 and frames > (kills or [0])[-1] + 20
        if is_due and (workers := workers_of(os.getpid())):
            workers[0].kill()
            kills.append(frames)

    outcome = clean(long_archive, tmp_path / "out", jobs=2, progress=kill_a_worker, **FAST)
    assert (len(kills), outcome.frames, outcome.problems) == (2, 1200, [])
    assert outputs_in(tmp_path / "out") == undisturbed


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_killed_client_loses_nothing(request, tmp_path, long_archive, undisturbed, on_cluster):
    address = [request.getfixturevalue("cluster").scheduler_address] if on_cluster else []
    (script := tmp_path / "client.py").write_text(CLIENT)
    command = [sys.executable, script, long_archive, tmp_path / "out", *address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
        next(line for line in client.stdout if int(line) > 200)
        with pytest.raises(ExistsError, match="another clean"):
            clean(long_archive, tmp_path / "out", **FAST)
        workers = workers_of(client.pid)
        client.send_signal(signal.SIGKILL)
    # A cluster's workers are still writing when this run begins.
    outcome = clean(long_archive, tmp_path / "out", jobs=1, **FAST)
    assert (outcome.frames, outcome.resumed > 50) == (1200, True)
    assert len(workers) == (0 if on_cluster else 2)
    assert all(not each.is_running() or each.status() == "zombie" for each in workers)
    assert outputs_in(tmp_path / "out") == undisturbed
    time.sleep(0.5)
    assert not list(tmp_path.glob(".*"))


def test_a_file_that_crashes_its_worker_stops_no_other(tmp_path, monkeypatch, archive):
    real = crew.work_in_pool

    def crashing(assignment, method, name, unit):
        if "stills/7.png" in [task.name for task in getattr(unit, "tasks", ())]:
            os._exit(1)
        return real(assignment, method, name, unit)

    monkeypatch.setattr(crew, "_MOST_DEATHS", 1)
    monkeypatch.setattr(crew, "work_in_pool", crashing)
    outcome = clean(archive, tmp_path / "out", jobs=2, **FAST)
    assert outcome.frames == 55
    assert ["7.png: its worker died" in each for each in outcome.problems] == [True]
    monkeypatch.undo()
    assert clean(archive, tmp_path / "out", **FAST).planned == {"stills/7.png": "new"}


def test_a_worker_with_another_release_is_refused(tmp_path, monkeypatch, archive, cluster):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "99")
    with pytest.raises(BackendError, match="a worker has another release"):
        clean(archive, tmp_path / "out", scheduler=cluster.scheduler_address, **FAST)
    assert os.listdir(tmp_path) == ["in"]


@pytest.mark.parametrize("wrong", [{"jobs": 0}, {"jobs": "2"}, {"jobs": 2, "scheduler": "tls://a"}])
def test_wrong_options_get_one_line(tmp_path, archive, wrong):
    with pytest.raises(ArgumentError, match="--jobs"):
        clean(archive, tmp_path / "out", **wrong)
