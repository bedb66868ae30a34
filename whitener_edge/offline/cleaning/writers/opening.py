"""Opening a file of a plan as the recording that it is."""

from pathlib import Path

from whitener_edge.offline.cleaning.plan import Plan, Task
from whitener_edge.offline.cleaning.writers.base import Recording
from whitener_edge.offline.cleaning.writers.picture import PictureRecording
from whitener_edge.offline.cleaning.writers.video import VideoRecording


def open_recording(plan: Plan, task: Task, scratch: Path | None) -> Recording | None:
    """Video needs `scratch`, and gives nothing without it."""
    path = plan.root / task.name
    if task.kind == "picture":
        return PictureRecording(path, Path(task.output))
    if task.kind == "dicom":
        from whitener_edge.offline.cleaning.writers.dicom import open_dicom  # needs its extra

        return open_dicom(path, scratch)
    return VideoRecording(path, Path(task.output), scratch) if scratch else None
