"""Formats that are not read, so that an error can name one and say what to export in its place."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ._files import head_of

_CONVERT = "Convert it to COCO JSON, or add a reader with readers.register."
_EXPORT = "Export the labels as COCO JSON."
_NUMBER = r"-?[\d.]+"
_MAX_FILES = 200  # that are opened in search of a format


class _Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    start: str  # a pattern that is looked for in the file's first bytes
    remedy: str = _CONVERT


_FORMATS = (
    _Format("KITTI", (".txt",), rf"\A[A-Za-z_]\S*( +{_NUMBER}){{14}}"),
    _Format("MOTChallenge or VisDrone", (".txt",), rf"\A({_NUMBER}, ?){{5,9}}{_NUMBER},? *(\n|\Z)"),
    _Format("ICDAR", (".txt",), rf"\A({_NUMBER}, ?){{8}}"),
    _Format("Keras YOLO", (".txt",), rf"\A\S+\.\w+ ({_NUMBER},){{4}}", _EXPORT),
    _Format("Label Studio's JSON-MIN", (".json", ".csv"), r'"original_width"', 'Export the project as "JSON".'),
    _Format("VGG Image Annotator", (".json", ".csv"), r"_via_|shape_attributes", _EXPORT),
    _Format("Create ML", (".json",), r'(?s)"annotations?".*"coordinates"', _EXPORT),
    _Format("Supervisely", (".json",), r'"classTitle"', _EXPORT),
    _Format("Datumaro", (".json",), r'(?s)"categories"\s*:\s*{\s*"label"', _EXPORT),
    _Format("V7 Darwin", (".json",), r"darwin-public|darwin\.v7labs", _EXPORT),
    _Format("Labelbox", (".json", ".ndjson"), r'"data_row"|"Labeled Data"'),
    _Format("Cityscapes", (".json",), r'"imgHeight"'),
    _Format("BDD100K", (".json",), r'"box2d"|"poly2d"'),
    _Format(
        "COCO results",
        (".json",),
        r'(?s)\A\[\s*{.*"image_id"',
        "Results list no images or classes. Read them with readers.read_predictions, or score them with evaluate.",
    ),
    _Format("dlib", (".xml",), r"(?s)<dataset>.*<box top="),
    _Format("TFRecord", (".tfrecord", ".record"), "", _EXPORT),
    _Format("Shapefile or GeoPackage", (".shp", ".gpkg"), "", "Convert it: ogr2ogr -t_srs EPSG:4326 OUT.geojson FILE"),
    _Format("SLEAP", (".slp",), "", _EXPORT),
    _Format("HDF5", (".h5",), "", "If it is DeepLabCut's, use the CSV that it saves beside it."),
    _Format("Parquet or Arrow", (".parquet", ".arrow"), "", "Load it, and pass its rows to Annotations.from_objects."),
    _Format("Excel", (".xlsx", ".xls"), "", "Save it as CSV."),
    _Format(
        "CSV without the columns that are needed",
        (".csv", ".tsv"),
        "",
        "Name them in the first row, such as image_path, xmin, ymin, xmax, ymax, label.",
    ),
    _Format("ZIP or tar", (".zip", ".tar", ".tgz", ".gz"), "", "Unpack it first."),
    _Format("video", (".mp4", ".mov", ".avi", ".mkv", ".webm"), "", "`predict` takes one, and can write its labels."),
)


def describe(files: Iterable[Path]) -> str | None:
    """A sentence on the first of those formats that one of the files is in, with the remedy."""
    files = list(files)
    for known in _FORMATS:
        for file in [file for file in files if file.suffix.lower() in known.suffixes][:_MAX_FILES]:
            if re.search(known.start.encode(), head_of(file)):
                return f"{file} is in a format that is not read: {known.name}. {known.remedy}"
    return None
