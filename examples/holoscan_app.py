"""A Holoscan application: a camera, the denoiser, and a display that here only prints."""

import numpy as np
from holoscan.conditions import CountCondition
from holoscan.core import Application, Operator

from whitener_edge.holoscan import DenoiseOp
from whitener_edge.phantom import Phantom


class Camera(Operator):
    phantom, count = Phantom(480, 640), 0

    def setup(self, spec):
        spec.output("out")

    def compute(self, op_input, op_output, context):
        frame = self.phantom.noisy(self.count)
        self.count += 1
        op_output.emit({"video": frame, "original": frame}, "out")


class Display(Operator):
    def setup(self, spec):
        spec.input("in")

    def compute(self, op_input, op_output, context):
        message = op_input.receive("in")
        video, original = (np.asarray(message[name]) for name in ("video", "original"))
        print(f"removed {np.std(original - video.astype(float)):.1f} levels of noise")


class Endoscopy(Application):
    def compose(self):
        camera = Camera(self, CountCondition(self, 10), name="camera")
        # Holoscan's own operators give RGB. For those, pass channels="rgb".
        denoise = DenoiseOp(self, tensor="video")
        self.add_flow(camera, denoise)
        self.add_flow(denoise, Display(self, name="display"))


if __name__ == "__main__":
    Endoscopy().run()
