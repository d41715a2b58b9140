"""What the two reports share: the template, the look of plots, and pictures inside the page."""

import base64
import io
from typing import Any

from PIL import Image as Pillow

from ..._base.extras import needs
from ..._base.files import PathLike, write_bytes
from ..._base.images import Image
from ..._base.outputs import HTML_MARK

with needs("plot"):
    import jinja2
    from matplotlib.figure import Figure as Figure

RED = "#d1242f"


def write_page(path: PathLike, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template(template).render(mark=HTML_MARK, **values)
    write_bytes(path, page.encode(errors="replace"))


def new_plot(x_title: str, y_title: str) -> tuple[Figure, Any]:
    """A figure and its axes. A user's names go into the page beside it, where they stay text in any script."""
    figure = Figure(figsize=(4.6, 3.2), dpi=180, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_title, ylabel=y_title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return figure, axes


def inline_plot(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return _data_url("png", buffer)


def inline_picture(image: Image) -> str:
    buffer = io.BytesIO()
    Pillow.fromarray(image).save(buffer, format="jpeg", quality=88, subsampling=0)  # full colour keeps thin lines
    return _data_url("jpeg", buffer)


def _data_url(kind: str, buffer: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
