"""Videos, read and written through OpenCV a frame at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from .._base.files import replacing_by_name
from .._base.images import Image

_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts", ".flv", ".ogv", ".3gp")
_CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}  # in every OpenCV wheel
_DEFAULT_RATE = 25.0  # frames a second, for a file that does not say


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


class Video:
    """A video file, which iterates over its frames as upright RGB arrays.

    Attributes:
        rate: Frames a second.
        stated_length: The number of frames by the file's header, which may be an estimate, or None.
    """

    def __init__(self, path: Path) -> None:
        import cv2

        self.path = path
        with self._capture() as capture:
            rate = capture.get(cv2.CAP_PROP_FPS)
            length = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.rate = rate if 0 < rate < 1000 else _DEFAULT_RATE
        self.stated_length = int(length) if length > 0 else None

    def __iter__(self) -> Iterator[Image]:
        import cv2

        with self._capture() as capture:
            while True:
                was_read, frame = capture.read()
                if not was_read:
                    return
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    @contextmanager
    def _capture(self) -> Iterator[Any]:
        import cv2

        if not self.path.is_file():
            raise FileNotFoundError(f"The video {self.path} does not exist.")
        capture = cv2.VideoCapture(str(self.path.absolute()))
        try:
            if not capture.isOpened():
                raise ValueError(f"The video {self.path} is corrupt, or OpenCV lacks its codec. Convert it to H.264.")
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones record sideways, and say how to turn the picture
            yield capture
        finally:
            capture.release()


class Frames(Sequence[Image]):
    """A video's first frames by their numbers. Seeking is not exact, so going back reads from the start again."""

    def __init__(self, video: Video, count: int) -> None:
        self._video = video
        self._count = count
        self._frames = iter(video)
        self._next = 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        number = range(self._count)[index]
        if number < self._next:
            self._frames = iter(self._video)
            self._next = 0
        frame = next(islice(self._frames, number - self._next, None))
        self._next = number + 1
        return frame


@contextmanager
def writing_video(path: Path, rate: float) -> Iterator[Callable[[Image], None]]:
    """Yield the function that adds an RGB frame. The file appears only when the block has finished."""
    import cv2

    codec = _CODECS.get(path.suffix.lower())
    if codec is None:
        raise ValueError(f"{path} cannot be written. Give the video a name that ends in {', '.join(_CODECS)}.")
    writer = cv2.VideoWriter()
    count = 0

    with replacing_by_name(path) as partial:

        def add(frame: Image) -> None:
            nonlocal count
            height, width = frame.shape[:2]
            if not count and not writer.open(str(partial), cv2.VideoWriter.fourcc(*codec), rate, (width, height)):
                raise OSError(f"OpenCV cannot write {path} at {width}x{height}. Try a name that ends in .avi.")
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            count += 1

        try:
            yield add
        finally:
            writer.release()
        if count and not _has_frames(partial, count):
            raise OSError(f"{path} could not be written whole. Free some space, or write elsewhere.")


def _has_frames(path: Path, count: int) -> bool:
    """OpenCV's writer reports no errors, not even a full disk."""
    try:
        return (Video(path).stated_length or 0) >= count - 1  # some containers work the count out from the duration
    except ValueError:
        return False
