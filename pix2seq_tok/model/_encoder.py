"""From pixels to one feature map: a pretrained backbone, and a small neck that merges its stages."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoBackbone, AutoConfig, logging

from ._settings import CELL, STRIDE, UNTRAINED, Settings

_MEAN = (0.485, 0.456, 0.406)  # ImageNet's
_DEVIATION = (0.229, 0.224, 0.225)
_PROBE_SIDE = 64  # of the blank image that shows the stages' shapes
_UNTRAINED_WIDTHS = (16, 32, 64, 128)
_DETAIL_WIDTHS = (24, 48)
_CHANNEL_DROPOUT = 0.2  # of a frozen backbone's features, which the neck sees many times


def load_backbone(name: str, stages: int | None) -> Any:
    """The first `stages` of a backbone from the hub or a folder: by default three, and all of a plain transformer."""
    if name == UNTRAINED:
        stages = stages or 3
        widths = {"embedding_size": _UNTRAINED_WIDTHS[0], "hidden_sizes": list(_UNTRAINED_WIDTHS[:stages])}
        shape = {"layer_type": "basic", "depths": [1] * stages, "out_indices": range(1, stages + 1)}
        return build_backbone({"model_type": "resnet", **widths, **shape})

    verbosity = logging.get_verbosity()
    shows_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # it would list the classifier's weights as unused
    try:
        backbone, missing = _download(name, stages)
    except (OSError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"The encoder {name} cannot be loaded ({str(error).splitlines()[0]}) Check its name and the network, or "
            f'download it elsewhere with `hf download {name} --local-dir FOLDER` and pass encoder="FOLDER", or pass '
            f'encoder="{UNTRAINED}" to train a small one from nothing.'
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if shows_bars:
            logging.enable_progress_bar()

    # A backbone may add a norm to each stage that its classifier did not have. A matrix must come from the file.
    matrices = [key for key, weight in backbone.named_parameters() if weight.ndim > 1]
    lacking = [key for key in matrices if key in missing]
    if lacking:
        raise ValueError(
            f"The encoder {name} has no weights for {len(lacking)} of its {len(matrices)} layers, such as "
            f"{lacking[0]}. Choose a model that transformers saved whole, such as microsoft/resnet-18."
        )
    return backbone


def build_backbone(description: dict[str, Any]) -> Any:
    """A backbone with random weights. Only the classes of `transformers` itself can be named."""
    return AutoBackbone.from_config(_config_from(description), trust_remote_code=False)


def _download(name: str, stages: int | None) -> tuple[Any, set[str]]:
    """The backbone, and the names of the weights that its file lacks."""
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    stages = stages or (4 if _patch_size(config) else 3)
    layers = len(getattr(config, "stage_names", [])) - 1
    indices = [layers * stage // 4 if layers > 4 else stage for stage in range(1, stages + 1)]
    changes: dict[str, Any] = {"out_features": None, "out_indices": indices}
    changes |= {"id2label": {0: "object"}, "label2id": {"object": 0}}  # or run.json would list ImageNet's classes
    if config.model_type == "resnet":
        changes |= {"depths": config.depths[:stages], "hidden_sizes": config.hidden_sizes[:stages]}
    config = _config_from(config.to_dict() | changes)
    # AutoBackbone.from_pretrained asks the hub about every name, also a folder's and one in the cache.
    kind = type(build_backbone(config.to_dict()))
    backbone, loading = kind.from_pretrained(name, config=config, dtype=torch.float32, output_loading_info=True)
    return backbone, set(loading["missing_keys"])


def _config_from(description: dict[str, Any]) -> Any:
    derived = ("stage_names", "auto_map", "_name_or_path", "_out_features", "_out_indices", "out_indices")
    settings = {key: value for key, value in description.items() if key not in derived}
    return AutoConfig.for_model(**settings, out_indices=list(description["out_indices"]))


def _patch_size(config: Any) -> int | None:
    """The side of a plain transformer's patches. All its layers have that stride, where others have four stages."""
    return None if hasattr(config, "depths") else getattr(config, "patch_size", None)


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = (size - 1) // 2 * dilation
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Context(nn.Module):
    """Tells a cell what lies round it. With `lines`, also what lies along its whole row and column."""

    def __init__(self, dim: int, dilation: int, lines: bool) -> None:
        super().__init__()
        self.around = _convolution(dim, dim, 3, dilation=dilation)
        self.lines = lines
        if lines:
            self.before = _convolution(dim, dim, 1)
            self.after = _convolution(dim, dim, 1)
            self.rows = nn.Conv2d(dim // 2, dim, (3, 1), padding="same")
            self.columns = nn.Conv2d(dim // 2, dim, (1, 3), padding="same")

    def forward(self, maps: Tensor) -> Tensor:
        x: Tensor = maps + self.around(maps)
        if self.lines:
            rows, columns = self.before(x).chunk(2, 1)
            lines = self.rows(rows.amax(3, keepdim=True)) + self.columns(columns.amax(2, keepdim=True))
            x = x + self.after(F.relu(x + lines))
        return x


class _Detail(nn.Module):
    """Adds edges that are learnt from the pixels. A frozen backbone knows what is there, but not exactly where."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        narrow, wide = _DETAIL_WIDTHS
        self.edges = nn.Sequential(
            _convolution(3, narrow, 6, stride=4),
            _convolution(narrow, narrow, 3),
            _convolution(narrow, wide, 4, stride=2),
        )
        self.mixer = _convolution(dim + wide, dim, 1)
        self.refiner = _convolution(dim, dim, 3)

    def forward(self, x: Tensor, pixels: Tensor) -> Tensor:
        x = self.mixer(torch.cat([x, self.edges(pixels)], 1))
        return x + self.refiner(x)  # type: ignore[no-any-return]


class Encoder(nn.Module):
    """A backbone's stages, merged from the coarsest down as in a feature pyramid (Lin et al., 2017).

    `cacheable` says that the backbone never changes, so that an image's `stages` can be computed once and cropped.
    """

    def __init__(self, backbone: Any, settings: Settings) -> None:
        super().__init__()
        self.backbone = backbone.eval()
        self.patch_size = _patch_size(backbone.config)
        try:
            stages = self.stages(torch.zeros(1, _PROBE_SIDE, _PROBE_SIDE, 3))
            self.strides = [_PROBE_SIDE // stage.shape[2] for stage in stages]
            channels = [stage.flatten(2, 3).shape[1] for stage in stages]
        except (ValueError, RuntimeError, IndexError) as error:
            raise ValueError(
                f"The encoder {settings.encoder} does not give feature maps for images of any size "
                f"({str(error).splitlines()[0]}). Choose another, such as microsoft/resnet-18."
            ) from error
        self._freeze(stages, settings)
        self.cacheable = max(self.strides) <= CELL and not any(weight.requires_grad for weight in backbone.parameters())
        numbers = sum(stage.numel() for stage in stages) if self.cacheable else 0
        self.cached_bytes_per_pixel = 3 + 2 * numbers / _PROBE_SIDE**2  # the pixels, and the stages in half precision

        dim = settings.dim
        folds = [max(STRIDE // stride, 1) for stride in self.strides]  # a finer stage is folded into the cells
        self.sides = nn.ModuleList(_convolution(c, dim, fold, fold) for c, fold in zip(channels, folds, strict=True))
        self.mixers = nn.ModuleList(_convolution(dim, dim, 3) for _ in stages[2:])
        self.context = nn.Sequential(*(_Context(dim, dilation, lines=settings.form == 1) for dilation in (2, 4)))
        self.detail = None if settings.form == 1 else _Detail(dim)
        self.out = nn.Sequential(_convolution(dim, dim, 3), nn.Conv2d(dim, dim, 1))

    def train(self, mode: bool = True) -> "Encoder":
        super().train(mode)
        for part in self.backbone.modules():  # frozen statistics for frozen weights, and no dropout
            part.training = mode and any(weight.requires_grad for weight in part.parameters(recurse=False))
        return self

    def stages(self, images: Tensor) -> list[Tensor]:
        """The backbone's feature maps, from (rows, height, width, 3) pixels whose sides are multiples of CELL."""
        pixels = _normalized(images)
        if self.patch_size:  # one patch a cell
            pixels = _resized(pixels, [side // CELL * self.patch_size for side in pixels.shape[2:]])
        return list(self.backbone(pixels).feature_maps)

    def forward(self, images: Tensor, stages: Sequence[Tensor] = ()) -> Tensor:
        """(rows, dim, height / STRIDE, width / STRIDE). The `stages` are computed unless they are given."""
        if stages:
            stages = [F.dropout2d(stage.float(), _CHANNEL_DROPOUT, self.training) for stage in stages]
        else:
            stages = self.stages(images)
        first, second, *coarser = (side(stage) for side, stage in zip(self.sides, stages, strict=True))
        merged = self.mixers[0](coarser.pop())
        for mixer, stage in zip(self.mixers[1:], coarser, strict=True):
            merged = mixer(stage + _resized(merged, stage.shape[2:]))
        cells = [side // STRIDE for side in images.shape[1:3]]
        x = _resized(first + _resized(second, first.shape[2:]), cells) + _resized(self.context(merged), cells)
        if self.detail is not None:
            x = self.detail(x, _normalized(images))
        return self.out(x)  # type: ignore[no-any-return]

    def _freeze(self, stages: list[Tensor], settings: Settings) -> None:
        """By default, freeze all of a plain transformer, and the first stage of another pretrained backbone."""
        frozen = settings.frozen_stages
        if settings.encoder == UNTRAINED:
            frozen = 0
        elif frozen is None:
            frozen = len(stages) if self.patch_size else 1
        if frozen >= len(stages):
            self.backbone.requires_grad_(False)
        elif frozen:
            # Whatever its parts are called, a stage's weights are those that its output depends on.
            weights = list(self.backbone.parameters())
            gradients = torch.autograd.grad(stages[frozen - 1].sum(), weights, allow_unused=True)
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.requires_grad_(gradient is None)


def _normalized(images: Tensor) -> Tensor:
    width = images.shape[2]
    mean = 255 * torch.tensor(_MEAN, device=images.device).repeat(width, 1)  # whole rows are much quicker than triples
    deviation = 255 * torch.tensor(_DEVIATION, device=images.device).repeat(width, 1)
    return ((images.float() - mean) / deviation).permute(0, 3, 1, 2)


def _resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    if maps.shape[2:] == tuple(size):
        return maps
    return F.interpolate(maps, list(size), mode="bilinear")
