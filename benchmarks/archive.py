"""`clean` on an archive: more cores, a rerun, many files, a Dask cluster with TLS, and kills.

    python benchmarks/archive.py DATA [--only cores rerun files cluster kills] [--files 10000
    100000]

A study is made of the capsule frames of DATA/clips/capsule. `cluster` needs the cluster extra and
openssl. Linux only. Keep the machine idle.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import psutil
from clean import write_avi
from processes import CLI, cli, measured

from whitener_edge.media.pictures.files import list_pictures
from whitener_edge.offline import clean

CERTIFICATE = (
    "req -x509 -newkey rsa:3072 -nodes -days 1 -subj /CN=archive -keyout key.pem -out cert.pem"
)
CLIENT = """
import sys
from whitener_edge.offline import clean
clean(*sys.argv[1:], jobs=2, progress=lambda _, frames: print(frames, flush=True))
"""
BARE_MODEL = """
import os, sys, time
os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[int(sys.argv[1])]])
import numpy as np
from whitener_edge import Denoiser
denoise = Denoiser("best")
frame = np.random.default_rng(0).integers(256, size=(336, 336, 3), dtype="u1")
denoise(frame)
start, calls = time.perf_counter(), 0
while time.perf_counter() < start + 15:
    denoise(frame)
    calls += 1
print(calls)
"""


def calls_of_bare_models(count):
    """Processes that share nothing show the most that a machine's second core can give."""
    commands = ([sys.executable, "-c", BARE_MODEL, str(core)] for core in range(count))
    started = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    return sum(int(each.communicate()[0]) for each in started)


def write_studies(folder, jpegs, count, frames):
    folder.mkdir()
    endless = itertools.cycle(jpegs + jpegs[::-1])
    for number in range(count):
        write_avi(folder / f"{number}.avi", list(itertools.islice(endless, frames)))
    return folder


def outputs_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def cores(scratch, jpegs, _):
    source, frames = write_studies(scratch / "in", jpegs, 200, 12), 200 * 12
    rates = []
    for count in (1, 2):
        limit = f"import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{count}])\n"
        rates.append(frames / measured(limit + CLI, "clean", source, scratch / str(count))[0])
    print(f"200 studies, frames a second on one core and two: {rates[0]:.1f}, {rates[1]:.1f}")
    is_same = outputs_in(scratch / "1") == outputs_in(scratch / "2")
    print(f"that is {rates[1] / rates[0]:.2f} times; the same files: {is_same}")
    print(f"two bare models give {calls_of_bare_models(2) / calls_of_bare_models(1):.2f} times")


def rerun(scratch, jpegs, _):
    source = write_studies(scratch / "in", jpegs, 1000, 2)
    cli("clean", source, scratch / "out", "--model", "fast", "--table", scratch / "all.csv")
    for name, options in {
        "plain": [],
        "pages": ["--table", "{}.csv", "--report", "{}.html"],
    }.items():
        write_avi(new := source / f"{name}.avi", jpegs)
        alone, added = (
            cli("clean", *paths, "--model", "fast", *(o.format(scratch / page) for o in options))[0]
            for page, paths in (
                ("one", (new, scratch / f"{name}.mkv")),
                ("all", (source, scratch / "out")),
            )
        )
        print(f"one study, {name}: {alone:.1f} s alone, and {added:.1f} s added to 1,000")


def files(scratch, jpegs, arguments):
    tiny = cv2.imencode(".png", cv2.imread(str(arguments.pictures[0]))[160:176, 160:176])[1]
    for count in arguments.files:
        for number in range(count):
            path = scratch / f"in/{number // 100}/{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            tiny.tofile(path)
        for name in ("first run", "rerun"):
            seconds, memory = cli("clean", scratch / "in", scratch / "out", "--model", "fast")
            print(f"{count} files, {name}: {seconds:.1f} s, {memory:.0f} MB in the client")
        shutil.rmtree(scratch / "out")


@contextmanager
def tls_cluster(scratch):
    """As docs/archives.md starts it. Yields its address and the scheduler's process."""
    subprocess.run(["openssl", *CERTIFICATE.split()], cwd=scratch, check=True, capture_output=True)
    cert, key = str(scratch / "cert.pem"), str(scratch / "key.pem")
    prefix = "DASK_DISTRIBUTED__COMM__"
    os.environ |= {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": cert}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        os.environ |= {f"{prefix}TLS__{role}__CERT": cert, f"{prefix}TLS__{role}__KEY": key}
    address, dask = "tls://127.0.0.1:18786", [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = (
        [*dask, "scheduler", "--protocol", "tls", "--port", "18786", *local],
        [*dask, "worker", address, "--nworkers", "2", "--nthreads", "1", *local],
    )
    with ExitStack() as stack:
        started = []
        for command in commands:
            started.append(
                stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            )
            stack.callback(started[-1].terminate)
        time.sleep(10)
        yield address, psutil.Process(started[0].pid)


def cluster(scratch, jpegs, _):
    few, many = (write_studies(scratch / str(n), jpegs, n, 2) for n in (20, 420))
    clean(few, scratch / "alone", model="fast", jobs=1)
    with tls_cluster(scratch) as (address, scheduler):
        clean(few, scratch / "warm", model="fast", scheduler=address)
        print("the same files:", outputs_in(scratch / "alone") == outputs_in(scratch / "warm"))
        processes = {"scheduler": scheduler, "client": psutil.Process()}
        before = {name: sum(each.cpu_times()[:2]) for name, each in processes.items()}
        clean(many, scratch / "out", model="fast", scheduler=address)
        for name, process in processes.items():
            spent = sum(process.cpu_times()[:2]) - before[name]
            print(f"CPU time of the {name}: {1000 * spent / 420:.1f} ms a study")


def kills(scratch, jpegs, _):
    source = write_studies(scratch / "in", jpegs, 6, 250)
    clean(source, scratch / "whole")
    command, counts = [sys.executable, "-c", CLIENT, source, scratch / "out"], []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
        for frames in map(int, client.stdout):
            if frames > (counts or [0])[-1] + 60:
                counts.append(frames)
                if len(counts) > 10:
                    break
                children = psutil.Process(client.pid).children()
                [each for each in children if "LokyProcess" in str(each.cmdline())][-1].kill()
        client.kill()
    outcome = clean(source, scratch / "out")
    is_same = outputs_in(scratch / "out") == outputs_in(scratch / "whole")
    print(f"{len(counts) - 1} workers killed, and then the client at frame {counts[-1]}")
    print(f"{outcome.resumed} frames were kept; the same files: {is_same}")


def main():
    trials = {each.__name__: each for each in (cores, rerun, files, cluster, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=trials, default=list(trials))
    parser.add_argument("--files", nargs="+", type=int, default=[10_000, 100_000], help="rising")
    arguments = parser.parse_args()
    arguments.pictures = list_pictures(arguments.data / "clips/capsule")
    jpegs = [path.read_bytes() for path in arguments.pictures]
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            trials[name](Path(scratch), jpegs, arguments)


if __name__ == "__main__":
    main()
