"""From pixels to one feature map, with a pretrained backbone."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoBackbone, AutoConfig, logging

STRIDE = 8
UNTRAINED = "none"
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


def pretrained(name: str, stages: int | None) -> Any:
    """The first `stages` of a backbone from the hub or a folder: by default three, and all of a plain transformer."""
    if name == UNTRAINED:
        stages = stages or 3
        sizes = {"embedding_size": 16, "hidden_sizes": [16, 32, 64, 128][:stages], "depths": [1] * stages}
        return described({"model_type": "resnet", "layer_type": "basic", "out_indices": range(1, stages + 1), **sizes})
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # it would list the classifier's weights as unused
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        count, stages = len(getattr(config, "stage_names", [])) - 1, stages or (4 if _patch(config) else 3)
        indices = [count * i // 4 if count > 4 else i for i in range(1, stages + 1)]
        changes: dict[str, Any] = {"out_indices": indices, "id2label": {0: "object"}, "label2id": {"object": 0}}
        if config.model_type == "resnet":
            changes |= {"depths": config.depths[:stages], "hidden_sizes": config.hidden_sizes[:stages]}
        config = _config(config.to_dict() | {"out_features": None} | changes)
        # AutoBackbone.from_pretrained asks the hub about every name, also a folder's and one in the cache.
        return type(described(config.to_dict())).from_pretrained(name, config=config, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"The encoder {name} cannot be loaded ({str(error).splitlines()[0]}) Check its name and the network, or "
            f"download it elsewhere with `hf download {name} --local-dir FOLDER` and pass --encoder FOLDER, or pass "
            f"--encoder {UNTRAINED} to train a small one from nothing."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def described(description: dict[str, Any]) -> Any:
    """A backbone with random weights. Only the classes of `transformers` itself can be named."""
    return AutoBackbone.from_config(_config(description), trust_remote_code=False)


def _config(description: dict[str, Any]) -> Any:
    left_out = ("stage_names", "auto_map", "_name_or_path", "_out_features", "_out_indices", "out_indices")
    plain = {key: value for key, value in description.items() if key not in left_out}
    return AutoConfig.for_model(**plain, out_indices=list(description["out_indices"]))


def _patch(config: Any) -> int | None:
    """The side of a plain transformer's patches. All its layers have that stride, where others have four stages."""
    return None if hasattr(config, "depths") else getattr(config, "patch_size", None)


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2 * dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class _Context(nn.Module):
    """Tells a cell what lies round it, and along its row and column: where its object ends, or which limb it is."""

    def __init__(self, dim: int, dilation: int) -> None:
        super().__init__()
        self.around = _convolution(dim, dim, 3, dilation=dilation)
        self.before, self.after = _convolution(dim, dim, 1), _convolution(dim, dim, 1)
        self.rows, self.columns = (nn.Conv2d(dim // 2, dim, size, padding="same") for size in ((3, 1), (1, 3)))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.around(x)
        rows, columns = self.before(x).chunk(2, 1)
        lines = self.rows(rows.amax(3, True)) + self.columns(columns.amax(2, True))
        return x + self.after(F.relu(x + lines))  # type: ignore[no-any-return]


class Encoder(nn.Module):
    """A backbone's stages, merged from the coarsest down.

    The first `frozen` keep their weights: by default one, and all of a plain transformer's.
    """

    def __init__(self, backbone: Any, dim: int, frozen: int | None = 0) -> None:
        super().__init__()
        self.backbone, self.patch = backbone.eval(), _patch(backbone.config)
        maps = self._stages(torch.zeros(1, 3, 64, 64))
        if any(stage.ndim != 4 for stage in maps):
            raise ValueError("This encoder gives no feature maps. Choose another, such as microsoft/resnet-18.")
        if frozen is None:
            frozen = len(maps) if self.patch else 1
        # Whatever its parts are called, a stage's weights are those that its output depends on.
        weights = list(backbone.parameters())
        used = torch.autograd.grad(maps[:frozen][-1].sum(), weights, allow_unused=True) if frozen else []
        for weight, gradient in zip(weights, used, strict=False):
            weight.requires_grad_(gradient is None)

        folds = [max(stage.shape[2] * STRIDE // 64, 1) for stage in maps]  # finer stages are folded into the cells
        self.sides = nn.ModuleList(_convolution(m.shape[1], dim, k, k) for m, k in zip(maps, folds, strict=True))
        self.mixers = nn.ModuleList(_convolution(dim, dim, 3) for _ in maps[2:])
        self.context = nn.Sequential(_Context(dim, 2), _Context(dim, 4))
        self.out = nn.Sequential(_convolution(dim, dim, 3), nn.Conv2d(dim, dim, 1))

    def train(self, mode: bool = True) -> "Encoder":
        super().train(mode)
        for part in self.backbone.modules():  # frozen statistics for frozen weights, and no dropout
            part.training = mode and any(weight.requires_grad for weight in part.parameters(recurse=False))
        return self

    def forward(self, images: Tensor) -> Tensor:
        """(rows, height, width, 3) uint8 to (rows, dim, height / STRIDE, width / STRIDE)."""
        mean, deviation = (255 * torch.tensor(values, device=images.device) for values in (_MEAN, _DEVIATION))
        maps = self._stages(((images - mean) / deviation).permute(0, 3, 1, 2))
        first, second, *coarser = (side(stage) for side, stage in zip(self.sides, maps, strict=True))
        merged = self.mixers[0](coarser.pop())
        for mixer, stage in zip(self.mixers[1:], coarser, strict=True):
            merged = mixer(stage + _resized(merged, stage.shape[2:]))
        cells = [side // STRIDE for side in images.shape[1:3]]
        features: Tensor = self.out(_resized(first + second, cells) + _resized(self.context(merged), cells))
        return features

    def _stages(self, pixels: Tensor) -> Any:
        if self.patch:  # a whole number of patches, or the maps would not cover the image
            pixels = _resized(pixels, [side // (2 * STRIDE) * self.patch for side in pixels.shape[2:]])
        return self.backbone(pixels).feature_maps


def _resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    resized: Tensor = maps if maps.shape[2:] == tuple(size) else F.interpolate(maps, list(size), mode="bilinear")
    return resized
