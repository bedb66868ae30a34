"""Fill `pack/` for `tools/gpu_job.sh`: 20 MB of training pictures, and the packages it needs.

python tools/make_pack.py TRAINING_PICTURES
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from whitener_edge.media.pictures.files import list_pictures

PACK = Path(__file__).parent.parent / "pack"
PICTURE_BYTES = 20_000_000
PACKAGES = ["av", "platformdirs", "pydantic"]  # what a usual CUDA and torch image lacks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--python-version", default="3.12", help="on the GPU machine")
    parser.add_argument("--seed", type=int, default=0, help="chooses the pictures")
    arguments = parser.parse_args()

    # Fewer pictures, not smaller files: compressing them again would teach the network artefacts.
    pictures = list_pictures(arguments.pictures, recursive=True)
    del pictures[round(0.95 * len(pictures)) :]  # `train edge` holds these out
    random.Random(arguments.seed).shuffle(pictures)
    (PACK / "train").mkdir(parents=True)
    room = PICTURE_BYTES
    for picture in pictures:
        if picture.stat().st_size <= room:
            room -= picture.stat().st_size
            shutil.copyfile(picture, PACK / "train" / f"{picture.parent.name}-{picture.name}")

    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-compile",
        "--only-binary=:all:",
    ]
    install += ["--platform=manylinux_2_28_x86_64", "--platform=manylinux2014_x86_64"]
    install += ["--python-version", arguments.python_version]
    with tempfile.TemporaryDirectory() as site:
        subprocess.run([*install, "--target", site, *PACKAGES], check=True)
        shutil.make_archive(PACK / "site", "xztar", site)  # two thirds of the wheels' size


if __name__ == "__main__":
    main()
