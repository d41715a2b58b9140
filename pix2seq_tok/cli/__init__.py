"""The `pix2seq-tok` command."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any

import typer

from . import _convert, _decode, _encode, _evaluate, _export, _predict, _roundtrip, _show, _train
from ._terminal import note, use_flags_of

_app = typer.Typer(
    help="Boxes, keypoints and polygons to token sequences and back.", add_completion=False, rich_markup_mode=None
)
_COMMANDS: list[Callable[..., None]] = [
    _roundtrip.roundtrip,
    _show.show,
    _encode.encode,
    _decode.decode,
    _evaluate.evaluate,
    _export.export,
    _convert.convert,
    _train.train,
    _predict.predict,
]
for _command in _COMMANDS:
    _app.command()(_command)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that partial files are removed
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # it remarks on every GeoTIFF tag, and our errors name the file
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show does not end the run
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
    arguments = sys.argv[1:] or ["--help"]
    group: Any = typer.main.get_command(_app)
    use_flags_of(group.commands.get(arguments[0]))
    try:
        sys.exit(group(arguments, prog_name="pix2seq-tok", standalone_mode=False))
    except MemoryError as error:
        note(f"error: There is not enough memory. {error}")
        sys.exit(1)
    except (ValueError, OSError, ImportError) as error:
        note(f"error: {error}")
        sys.exit(1)
    except Exception as error:
        if not hasattr(error, "format_message"):  # a usage error, whose class differs between versions of Typer
            raise
        note(f"error: {error.format_message()}")
        sys.exit(2)
