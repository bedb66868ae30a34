"""A training checkpoint: one safetensors file, with the progress as JSON in its header."""

import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from whitener_edge.arrays import Array
from whitener_edge.errors import BundleError, ExistsError
from whitener_edge.staging import staged


class TrainingProgress(BaseModel):
    format_version: Literal[1] = 1
    job: str
    device: str
    steps: int = 0
    seconds: float = 0
    loss: float = 0
    gradient_norm: float = 0

    def __str__(self) -> str:
        return f"{self.device} step {self.steps}, loss {self.loss:.3f}"


def pictures_checksum(pictures: Iterable[Array]) -> int:
    """This is part of a job's identity, so that it resumes only on the same data."""
    return zlib.crc32(b"".join(each[::16, ::16].tobytes() for each in pictures))


def from_weights(weight: Tensor) -> str:
    """This is part of a job's identity, so that it resumes only from the same start."""
    return f"from weights {zlib.crc32(weight.detach().numpy().tobytes()):08x}"


def save_checkpoint(path: Path, state: Mapping[str, Tensor], progress: TrainingProgress) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    with staged(path, overwrite=True) as partial:
        save_file(tensors, partial, metadata={"progress": progress.model_dump_json()})


def load_checkpoint(path: Path, state: Mapping[str, Tensor], job: str) -> TrainingProgress:
    """Fill the tensors of `state` in place, if the checkpoint belongs to `job`."""
    try:
        with safe_open(path, "pt") as stored:
            progress = TrainingProgress.model_validate_json(
                (stored.metadata() or {}).get("progress", "")
            )
            if progress.job != job:
                raise ExistsError(
                    f"{path} is the checkpoint of another job ({progress.job}); "
                    "delete it, or choose another --out"
                )
            for name, tensor in state.items():
                tensor.copy_(stored.get_tensor(name))
    except (SafetensorError, ValidationError) as error:
        raise BundleError(
            f"{path} is damaged, or is the checkpoint of a later release; delete it to start again"
        ) from error
    return progress
