"""pix2seq-tok roundtrip"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .. import formats, metrics
from ..task import Task
from . import _options as options
from ._evaluate import MaxObjects, Sigmas, check_page, parse_sigmas
from ._terminal import note, print_json, print_table, say

_USUAL_BINS = "64,224,1000"
_USUAL_TARGET_AP = 0.95  # for the advice on the page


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
    overwrite: options.Overwrite = False,
) -> None:
    """Measure what tokenizing a dataset costs, before any training."""
    tolerances = parse_sigmas(sigmas)
    codecs: list[Any]
    if format_name:
        options.refuse_with("with --format", bins=bins, tokenizer=tokenizer)
        chosen = formats.get(options.load_format(format_name), min_pixels=min_pixels, max_pixels=max_pixels)
        dataset = options.load_dataset(
            path, split, images, "polygons" if formats.writes_polygons(chosen, task) else task
        )
        codecs = [chosen]
    else:
        options.refuse_with("without --format", min_pixels=min_pixels, max_pixels=max_pixels)
        dataset = options.load_dataset(path, split, images, task, tokenizer)
        codecs = options.load_tokenizers(dataset, task, bins, tokenizer, _USUAL_BINS)
        if html and target_ap is None and dataset.offsets[-1] and Task.for_tokenizer(codecs[0]).kind.similarity_name:
            target_ap = _USUAL_TARGET_AP
    if html:
        check_page(html, dataset, path, tokenizer, options.format_file(format_name), overwrite=overwrite)

    trips = metrics.round_trips(
        codecs,
        dataset,
        task=task,
        max_tokens=max_tokens,
        target_ap=target_ap,
        max_objects=max_objects,
        sigmas=tolerances,
    )
    if html:
        trips.to_html(html, title="generated scenes" if path is None else path.absolute().name, overwrite=overwrite)
        note(f"Wrote {html}")
    if as_json:
        print_json(trips.as_dict())
        return
    say(trips.headline())
    print_table(*trips.table())
    if trips.finest.worst:
        say(f"The worst objects at {trips.title(trips.finest)}")
        print_table(*trips.worst_table())
    for remark in trips.remarks():
        say(remark)
