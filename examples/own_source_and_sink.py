"""Your own camera and your own display in a Pipeline: python examples/own_source_and_sink.py"""

import signal
import time

from whitener_edge import Denoiser, Pipeline
from whitener_edge.live import Frame, Sink
from whitener_edge.phantom import Phantom


def camera():
    """Called again whenever it raises. Give your reads a timeout, or a hung one never does."""
    sensor = Phantom()  # open your device here, in a `with` block
    for number in range(75):
        time.sleep(1 / 25)
        yield sensor.noisy(number)  # it is copied, so you may fill the same buffer again


class Monitor(Sink):
    status = None

    def write(self, frame: Frame):
        # Show every frame. One that you skip leaves the last picture frozen on the screen.
        if frame.status != self.status:
            self.status = frame.status
            print(f"{frame.status}: {frame.pixels.shape}")


# The function itself, and not `camera()`: a generator cannot be started again.
with Denoiser() as denoise, Pipeline(camera, denoise, [Monitor()]) as live:
    signal.signal(signal.SIGTERM, lambda *_: live.stop())
    live.wait(1)
    live.strength = 0.6
    live.wait(1)
    live.bypass = True
    live.wait()
print(f"{live.stats.frames_out} of {live.stats.frames_in} frames, {live.stats.latency_ms}")
