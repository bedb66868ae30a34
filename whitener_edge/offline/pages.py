"""Filling in a report's template. Every value is escaped, and pictures are embedded."""

import base64

import cv2

from whitener_edge.arrays import Array


def rendered(package: str, **values: object) -> str:
    """Render the `report.html` of that package. It may include the shared `page.css`."""
    import jinja2  # slow to load

    folders = [jinja2.PackageLoader(each, ".") for each in (package, __package__)]
    environment = jinja2.Environment(loader=jinja2.ChoiceLoader(folders), autoescape=True)
    environment.filters["png"] = _as_address
    return environment.get_template("report.html").render(**values)


def _as_address(picture: bytes | Array) -> str:
    """`picture` is a PNG file or a uint8 array."""
    file = picture if isinstance(picture, bytes) else cv2.imencode(".png", picture)[1].tobytes()
    return f"data:image/png;base64,{base64.b64encode(file).decode()}"
