"""pix2seq-tok roundtrip"""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..formats._convert import Resizing
from ..metrics._figures import shown
from ..metrics._findings import Findings, survey
from ..metrics._round_trip import Bench
from . import _format_data as _datasets
from . import _options as options
from ._results import MaxObjects, Sigmas, read_sigmas
from ._terminal import note, print_json, print_table, progress, say

_USUAL_TARGET = 0.95


def roundtrip(
    path: options.DatasetOrScenes = None,
    task: options.Task = None,
    bins: options.BinList = None,
    tokenizer: options.TokenizerFile = None,
    max_tokens: options.MaxTokens = None,
    target_ap: Annotated[float | None, Option(help="Also find the fewest bins that reach this AP.")] = None,
    as_json: options.AsJson = False,
    html: Annotated[Path | None, Option(help="Also write a page with plots and advice.", metavar="FILE")] = None,
    format_name: options.Format = None,
    min_pixels: options.MinPixels = None,
    max_pixels: options.MaxPixels = None,
    split: options.Split = None,
    images: options.Images = None,
    max_objects: MaxObjects = None,
    sigmas: Sigmas = None,
) -> None:
    """Measure what tokenizing a dataset costs, before any training."""
    if html:
        from ..metrics._report import write_page  # first, so that a missing package is told before the long work
    tolerances = read_sigmas(sigmas)
    spec = options.load_format(format_name) if format_name else None
    needed = task or (spec.shapes[0] if spec else None)
    annotations = options.load_dataset(path, split, images, needed, tokenizer)
    if html:
        options.refuse_overwriting(html, annotations, path, tokenizer, options.format_file(format_name))
    if spec:
        options.refuse_with(
            "with --format", bins=bins, tokenizer=tokenizer, max_tokens=max_tokens, target_ap=target_ap, sigmas=sigmas
        )
        chosen = _datasets.task_for(spec, annotations, task)
        with progress("Measuring"):
            resizing = Resizing(min_pixels=min_pixels, max_pixels=max_pixels)
            bench, trip = _datasets.measure(spec, annotations, chosen, resizing)
            bench.max_objects = max_objects
            findings = Findings(annotations, bench, [bench.report(trip)], format_name=spec.name)
    else:
        options.refuse_with("without --format", min_pixels=min_pixels, max_pixels=max_pixels)
        tokenizers = options.load_tokenizers(annotations, task, bins, tokenizer, "64,224,1000")
        with progress("Measuring round trips") as step:
            bench = Bench.for_tokenizer(tokenizers[0], annotations, max_objects=max_objects, sigmas=tolerances)
            if target_ap is None and html and bench.scored:
                target_ap = _USUAL_TARGET
            findings = survey(annotations, bench, tokenizers, max_tokens, target_ap, step)

    if html:
        write_page(html, findings, "generated scenes" if path is None else path.absolute().name)
        note(f"Wrote {html}")
    if as_json:
        print_json(findings.as_dict())
        if findings.bench.remark:
            note(findings.remarks()[-1])
    else:
        _print(findings)


def _print(findings: Findings) -> None:
    say(findings.headline)
    print_table(*findings.table())
    finest = findings.finest
    if finest.worst:
        say(f"The worst objects at {findings.title(finest)}")
        rows = [[str(w["image_id"]), str(w["object"]), shown(w["iou"]), shown(w["error_px"])] for w in finest.worst[:5]]
        print_table(["image id", "object", findings.bench.measure or "IoU", "error px"], rows)
    for remark in findings.remarks():
        say(remark)
