"""A header that claims a huge picture is refused before anything is allocated for it."""

import os
import resource
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import tifffile
from samples import write_video

HUGE = 16_000  # FFmpeg's own limit is just above this
SMALL = np.full((48, 80, 3), 99, np.uint8)


def with_huge_jpeg(content):
    return content.replace(
        struct.pack(">BHHB", 8, 48, 80, 3), struct.pack(">BHHB", 8, HUGE, HUGE, 3)
    )


def write_claims(folder):
    def encoded(suffix):
        return cv2.imencode(suffix, SMALL)[1].tobytes()

    (folder / "a.jpg").write_bytes(with_huge_jpeg(encoded(".jpg")))
    png = encoded(".png")
    header = b"IHDR" + struct.pack(">II", HUGE, HUGE) + png[24:29]
    (folder / "b.png").write_bytes(
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    )
    bmp = encoded(".bmp")
    (folder / "c.bmp").write_bytes(bmp[:18] + struct.pack("<II", HUGE, HUGE) + bmp[26:])
    tifffile.imwrite(folder / "d.tif", SMALL)
    with tifffile.TiffFile(folder / "d.tif", mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[name].overwrite(HUGE)
    for name in ("e.avi", "f.mkv"):
        video = write_video(folder / name, [SMALL] * 2, "mjpeg", "yuvj420p")
        video.write_bytes(with_huge_jpeg(video.read_bytes()))
    (folder / "g.y4m").write_bytes(
        b"YUV4MPEG2 W%d H%d F25:1 C444\nFRAME\n" % (HUGE, HUGE) + bytes(99)
    )
    write_video(folder / "h.mkv", [np.zeros((16, 8200, 3), np.uint8)])


def test_each_is_refused_under_a_memory_cap(tmp_path):
    (study := tmp_path / "study").mkdir()
    write_claims(study)
    names = os.listdir(study)
    cv2.imwrite(str(study / "good.png"), SMALL)

    def limit():
        os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:2])  # each thread's stack counts
        resource.setrlimit(resource.RLIMIT_DATA, (600_000_000,) * 2)

    done = subprocess.run(
        [sys.executable, "-m", "whitener_edge", "clean", study, tmp_path / "out"],
        preexec_fn=limit, capture_output=True, text=True,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )  # fmt: skip
    assert done.returncode == 1
    for name in names:
        (line,) = (line for line in done.stderr.splitlines() if f"study/{name}" in line)
        assert "8192" in line
    assert sorted(os.listdir(tmp_path / "out")) == [".whitener-edge.sqlite", "good.png"]
