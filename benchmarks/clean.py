"""`clean` from file to file, beside FFmpeg's nlmeans in the same run.

    python benchmarks/clean.py DATA [--frames 5000 50000] [--only REGEX] [--model best]

A study is the 33 frames of DATA/clips/capsule, shown back and forth. The largest needs 12 GB of
scratch space. DICOM needs the dicom extra. Keep the machine idle.
"""

import argparse
import itertools
import re
import shutil
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
from processes import CLI, measured

from whitener_edge.media.pictures.files import list_pictures

COMMAND = [CLI, "clean"]
JOBS = [  # the input, the output and more options
    ("study.avi", "out.mkv", []),
    ("study.avi", "out.mp4", []),
    ("study.avi", "out.mkv", ["--enhance", "--report", "report.html"]),
    ("study", "out", []),
    ("study", "out", ["--sequence"]),
    ("study", "out", ["--format", "png"]),
    ("study.dcm", "out.dcm", []),
]
SDK = (
    "import sys; from whitener_edge.offline import clean; clean(*sys.argv[1:3], model=sys.argv[3])"
)


def write_avi(path, jpegs):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mjpeg", 4, width=336, height=336, pix_fmt="yuvj420p")
        for number, jpeg in enumerate(jpegs):
            packet = av.Packet(jpeg)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 4), True
            packet.pts = packet.dts = number
            container.mux(packet)


def write_folder(path, jpegs):
    path.mkdir()
    for number, jpeg in enumerate(jpegs):
        (path / f"{number}.jpg").write_bytes(jpeg)


def write_dicom(path, jpegs):
    from pydicom import Dataset, FileMetaDataset, uid

    from whitener_edge.media.dicom import file as dicom_file

    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    header.update(
        {
            "SOPClassUID": uid.VideoEndoscopicImageStorage, "SOPInstanceUID": uid.generate_uid(),
            "Rows": 336, "Columns": 336, "SamplesPerPixel": 3, "PlanarConfiguration": 0,
            "PhotometricInterpretation": "YBR_FULL_422", "BitsAllocated": 8, "BitsStored": 8,
            "HighBit": 7, "PixelRepresentation": 0, "NumberOfFrames": len(jpegs), "FrameTime": 250,
        }
    )  # fmt: skip
    dicom_file.write_dicom(path, header, jpegs, 0, Dataset())


def nlmeans_fps(source, target, frames):
    """With the same decoder and encoder as ours, and FFmpeg's default settings."""
    started = time.perf_counter()
    with av.open(str(source)) as reading, av.open(str(target), "w") as writing:
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(template=reading.streams.video[0]),
            graph.add("nlmeans"),
            graph.add("buffersink"),
        ).configure()
        given = reading.streams.video[0].codec_context
        stream = writing.add_stream(
            "ffv1", 4, {"level": "3"}, width=given.width, height=given.height
        )
        for frame in itertools.islice(reading.decode(video=0), frames):
            graph.push(frame)
            cleaned = graph.pull()
            cleaned.pts = None
            writing.mux(stream.encode(cleaned))
        writing.mux(stream.encode(None))
    return frames / (time.perf_counter() - started)


def show(name, count, arguments, folder, peer):
    seconds, megabytes = measured(*arguments, folder=folder)
    fps = count / seconds
    line = f"{count:6} frames  {name:52}{seconds:7.1f} s {fps:5.0f} fps {megabytes:4.0f} MB"
    print(line, f"  nlmeans {peer:4.1f} fps ({fps / peer:.0f}x)" if peer else "", flush=True)


def other_inputs(data, scratch, options):
    video, stills = data / "clips/laparoscopy.mp4", data / "nam15/noisy"
    jobs = [(video, "720p.mkv", 250), (video, "720p.mp4", 250), (stills, "stills", 15)]
    for source, target, count in [*jobs, (list_pictures(stills)[0], "still.png", 1)]:
        if re.search(options.only, name := f"{source.name} {target}"):
            peer = nlmeans_fps(video, scratch / "peer.mkv", 10) if source == video else None
            show(name, count, [*COMMAND, source, target, "--model", options.model], scratch, peer)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--only", default="", help="the jobs whose line matches")
    parser.add_argument("--model", default="best")
    options = parser.parse_args()
    clip = [path.read_bytes() for path in list_pictures(options.data / "clips/capsule")]
    writers = {"study.avi": write_avi, "study": write_folder, "study.dcm": write_dicom}
    jobs = {
        " ".join([source, target, *more]): [
            *COMMAND, source, target, *more, "--model", options.model
        ]
        for source, target, more in JOBS
    }  # fmt: skip
    jobs["study.avi out.mkv in Python"] = [SDK, "study.avi", "out.mkv", options.model]
    with tempfile.TemporaryDirectory() as scratch:
        other_inputs(options.data.resolve(), Path(scratch), options)
        write_avi(Path(scratch, "peer.avi"), clip * 7)
        for count, (name, arguments) in itertools.product(options.frames, jobs.items()):
            if not re.search(options.only, name):
                continue
            (folder := Path(scratch, "job")).mkdir()
            source = name.split()[0]
            writers[source](
                folder / source, [*itertools.islice(itertools.cycle(clip + clip[::-1]), count)]
            )
            peer = nlmeans_fps(Path(scratch, "peer.avi"), Path(scratch, "peer.mkv"), 100)
            show(name, count, arguments, folder, peer)
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
