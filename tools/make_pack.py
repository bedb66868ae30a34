"""Fill `pack/` for `tools/gpu_job.sh`: 20 MB of training pictures, and the wheels it needs.

python tools/make_pack.py TRAINING_PICTURES
"""

import argparse
import random
import shutil
import subprocess
import sys
from pathlib import Path

from whitener_edge.runtime.pictures.files import list_pictures

PACK = Path(__file__).parent.parent / "pack"
PICTURE_BYTES = 20_000_000
WHEELS = ["av", "platformdirs", "pydantic"]  # what a usual CUDA and torch image lacks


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

    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    download += ["--platform=manylinux_2_28_x86_64", "--platform=manylinux2014_x86_64"]
    download += ["--python-version", arguments.python_version, "--dest", str(PACK / "wheels")]
    subprocess.run([*download, *WHEELS], check=True)


if __name__ == "__main__":
    main()
