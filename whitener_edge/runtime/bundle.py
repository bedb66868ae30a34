"""Reading a model bundle. Its files are data: nothing in them is run as Python."""

import hashlib
import json
from functools import cached_property
from pathlib import Path

import onnx
import safetensors.numpy
from google.protobuf.message import DecodeError
from pydantic import ValidationError

from whitener_edge.arguments import AnyPath, checked_path
from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, BackendError, BundleError, NotFoundError
from whitener_edge.runtime.manifest import (
    FORMAT_VERSION,
    GraphEntry,
    Manifest,
    ModelKind,
    Precision,
    Target,
)

MANIFEST_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
GRAPH_TENSORS, SELF_CHECK_TENSOR = "graph/", "self-check/result"  # names in the weights file
_SHIPPED = Path(__file__).parent.parent / "models"


def shipped_names(*kinds: ModelKind) -> list[str]:
    """Return the names of the shipped models of these kinds, or of all kinds."""
    return sorted(
        manifest.parent.name
        for manifest in _SHIPPED.glob(f"*/{MANIFEST_FILE}")
        if not kinds or json.loads(manifest.read_bytes())["kind"] in kinds
    )


class Bundle:
    """A shipped model or a bundle folder, read whole and checked against its checksums."""

    def __init__(self, model: AnyPath, *kinds: ModelKind) -> None:
        """If `kinds` are given, the model must be of one of them."""
        self.name = checked_path("the model", model)
        self.folder = _SHIPPED / model if model in shipped_names() else Path(model)
        if not self.folder.exists():
            raise NotFoundError(
                f"no model {self.name!r}: give a bundle's folder, "
                f"or one of: {', '.join(shipped_names(*kinds))}"
            )
        if not self.folder.is_dir():
            raise BundleError(f"{self.name} is a file; give the folder that holds {MANIFEST_FILE}")
        self.manifest = self._read_manifest()
        if kinds and self.manifest.kind not in kinds:
            raise ArgumentError(
                f"{self.name} is a {self.manifest.kind} model, and this needs "
                f"a {' or '.join(kinds)} model, "
                f"such as {', '.join(shipped_names(*kinds))}"
            )
        names = [WEIGHTS_FILE, *(entry.file for entry in self.manifest.graphs)]
        self._files = {name: self._read(name) for name in names}
        for name, content in self._files.items():
            if hashlib.sha256(content).hexdigest() != self.manifest.sha256.get(name):
                raise self._damaged(f"{name} does not match its checksum")

    @property
    def checksum(self) -> str:
        """The SHA-256 of the weights file, which also holds the weights of every graph."""
        return self.manifest.sha256[WEIGHTS_FILE]

    def precisions(self, target: Target) -> list[Precision]:
        return [entry.precision for entry in self.manifest.graphs if target in entry.targets]

    def precision_beside(self, precision: str, target: Target) -> Precision:
        """Return the precision to run beside a model of this one: the same, or else FP32."""
        return next((each for each in self.precisions(target) if each == precision), "fp32")

    def entry(self, precision: Precision, target: Target) -> GraphEntry:
        for entry in self.manifest.graphs:
            if entry.precision == precision and target in entry.targets:
                return entry
        raise BackendError(
            f"model {self.name} has no {precision} graph; make one with `whitener-edge export`"
        )

    def core(self, precision: Precision, target: Target) -> onnx.ModelProto:
        """Return the core graph, with its weights filled in."""
        return self._parse_graph(self.entry(precision, target).file)

    def weights(self) -> dict[str, Array]:
        """Return the weights of the torch network."""
        return {
            name: array
            for name, array in self._tensors.items()
            if not name.startswith(GRAPH_TENSORS) and name != SELF_CHECK_TENSOR
        }

    def self_check_result(self) -> Array | None:
        return self._tensors.get(SELF_CHECK_TENSOR)

    @cached_property
    def _tensors(self) -> dict[str, Array]:
        try:
            return safetensors.numpy.load(self._files[WEIGHTS_FILE])
        except safetensors.SafetensorError as error:
            raise self._damaged(f"{WEIGHTS_FILE} cannot be read") from error

    def _parse_graph(self, name: str) -> onnx.ModelProto:
        try:
            model = onnx.load_model_from_string(self._files[name])
            for tensor in model.graph.initializer:
                if tensor.data_location == onnx.TensorProto.EXTERNAL:
                    place = {entry.key: entry.value for entry in tensor.external_data}
                    start = int(place["offset"])
                    tensor.raw_data = self._files[WEIGHTS_FILE][
                        start : start + int(place["length"])
                    ]
                    tensor.ClearField("external_data")
                    tensor.ClearField("data_location")
        except (DecodeError, KeyError, ValueError) as error:
            raise self._damaged(f"{name} is not a valid graph") from error
        return model

    def _read_manifest(self) -> Manifest:
        content = self._read(MANIFEST_FILE)
        try:
            fields = json.loads(content)
            later = fields["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise self._damaged(f"{MANIFEST_FILE} is not JSON with a format_version") from error
        if later:
            raise BundleError(
                f"bundle {self.name} has format version {fields['format_version']}, and this "
                f"release reads up to {FORMAT_VERSION}; upgrade whitener-edge"
            )
        try:
            return Manifest.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise self._damaged(f"{MANIFEST_FILE}: {place}: {first['msg']}") from error

    def _read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise self._damaged(f"cannot read {name} ({error.strerror})") from error

    def _damaged(self, cause: str) -> BundleError:
        return BundleError(f"{self.name} is not a whole model bundle: {cause}")


def located(model: str) -> str:
    """Return a shipped model's name as it is, and a bundle's folder as an absolute path."""
    return model if model in shipped_names() else str(Path(model).absolute())
