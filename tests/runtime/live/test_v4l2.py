"""Cameras, output devices and a power cut, on Linux's own drivers in a virtual machine."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from live_parts import lacking, program

from whitener_edge.media.video.reader import VideoReader

CHECKS = Path(__file__).parents[2] / "guest" / "checks.py"


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """Boots once, runs every check, and ends in the power cut. Gives the folder it wrote to."""
    qemu = program("qemu-system-x86_64")
    if not (image := os.environ.get("WHITENER_EDGE_GUEST")):
        lacking("needs WHITENER_EDGE_GUEST, a folder made by tools/make_guest.sh")
    out = tmp_path_factory.mktemp("guest")
    disk = tmp_path_factory.mktemp("disk") / "disk"
    subprocess.run([program("mkfs.ext4"), "-q", disk, "64M"], check=True)
    path = os.pathsep.join([str(CHECKS.parent.parent), *sys.path])
    python = shlex.join(["env", f"PYTHONPATH={path}", sys.executable, str(CHECKS)])
    (out / "job").write_text(f"export PATH=/usr/bin:/bin HOME=/run\n{python}\n")
    share = "local,security_model=none,multidevs=remap"
    booted = subprocess.run(
        [
            *(qemu, "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "1G", "-nic", "none"),
            *("-nographic", "-no-reboot", "-kernel", f"{image}/kernel"),
            *("-initrd", f"{image}/initrd", "-append", "console=ttyS0 quiet panic=-1"),
            *("-virtfs", f"{share},path=/,mount_tag=host,readonly=on"),
            *("-virtfs", f"{share},path={out},mount_tag=out"),
            *("-drive", f"file={disk},format=raw,if=virtio"),
        ],
        stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=400,
    )  # fmt: skip
    print(booted.stdout, booted.stderr)
    subprocess.run([program("e2fsck"), "-fy", disk], capture_output=True)  # as the next boot would
    for name in ("cut.mkv", "cut.mp4", "unsynced"):
        subprocess.run([program("debugfs"), "-R", f"dump {name} {name}", disk], cwd=out, check=True)
    return out


@pytest.mark.parametrize("check", re.findall(r"def check_(\w+)", CHECKS.read_text()))
def test_on_a_real_driver(guest, check):
    outcome = (guest / f"check_{check}").read_text()
    assert outcome == "passed", outcome


def test_a_recording_plays_after_a_power_cut(guest):
    unsynced = guest / "unsynced"
    assert not unsynced.exists() or not unsynced.read_bytes(), "the cut lost nothing"
    _, *written = json.loads((guest / "written.json").read_text())
    for name, count in zip(("cut.mkv", "cut.mp4"), written, strict=True):
        with closing(VideoReader(guest / name)) as reader:
            assert len(list(reader.timed_frames())) >= count - 10  # two seconds
