"""Linux's video devices.

OpenCV and FFmpeg both ignore the colour encoding that a driver states, cannot be woken from a read,
and hide why a device does not open. So the few calls that are needed are made here.
"""
