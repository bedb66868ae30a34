"""`DenoiseOp`."""

from typing import Any

from whitener_edge.errors import ArgumentError, NotInstalledError
from whitener_edge.extras import import_if_installed
from whitener_edge.runtime.backends.device_arrays import is_on_gpu
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.foreign_arrays import host_view_of

_holoscan = import_if_installed("holoscan.core")
if not _holoscan:
    raise NotInstalledError("DenoiseOp needs holoscan, which is missing; see docs/embedding.md")


class DenoiseOp(_holoscan.Operator):  # type: ignore[misc, name-defined]
    """Denoises one video. Its input port is `in`, and its output port is `out`.

    A message is a frame, or a map of named tensors. The result has the same form, and is on the
    same device. The other tensors of a map are passed on as they are.

    Args:
        fragment: the application, as for every operator.
        args: conditions and resources, as for every operator.
        denoiser: stays open afterwards. By default, the operator makes its own from `options`.
        tensor: the name of the frame in a map. It is needed only if the map has several tensors.
        name: the operator's name.
        options: arguments of `Denoiser`.

    Attributes:
        denoiser: its strengths and its region can be set while the application runs.
    """

    def __init__(
        self,
        fragment: Any,
        *args: Any,
        denoiser: Denoiser | None = None,
        tensor: str | None = None,
        name: str = "denoise",
        **options: Any,
    ) -> None:
        if denoiser and options:
            raise ArgumentError(f"give {', '.join(options)} to the Denoiser, not to DenoiseOp")
        self.denoiser, self._tensor = denoiser or Denoiser(**options), tensor
        self._stream = self.denoiser.stream()
        super().__init__(fragment, *args, name=name)

    def setup(self, spec: Any) -> None:
        spec.input("in")
        spec.output("out")

    def reset(self) -> None:
        """Forget the earlier frames, as for a new patient. Any thread may call this."""
        self._stream = self.denoiser.stream()

    def stop(self) -> None:
        self.reset()

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        message = op_input.receive("in")
        if not isinstance(message, dict):
            op_output.emit(self._denoised(message), "out")
            return
        names = [name for name in message if self._tensor in (None, name)]
        if len(names) != 1:
            raise ArgumentError(
                f"the message has the tensors {list(message)}; name the frame with tensor="
            )
        op_output.emit({**message, names[0]: self._denoised(message[names[0]])}, "out")

    def _denoised(self, frame: Any) -> Any:
        if not is_on_gpu(frame):
            return self._stream(host_view_of(frame))
        cupy = import_if_installed("cupy")  # Holoscan depends on it
        if self.denoiser.info.device == "cpu":
            return cupy.asarray(self._stream(cupy.from_dlpack(frame).get()))
        return self._stream(cupy.from_dlpack(frame))
