"""The device that a network runs on, and its precision in training."""

import torch


def choose_device(device: str | torch.device | None) -> torch.device:
    """The device that is asked for, or else NVIDIA's GPU, Apple's, or the CPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device is None:
        return torch.device(next(name for name, is_there in available.items() if is_there))
    try:
        chosen = torch.device(device)
        torch.ones(1, device=chosen).item()
    except (RuntimeError, AssertionError, ImportError):  # a torch that was built without CUDA asserts
        choices = " or ".join(f'device="{name}"' for name, is_there in available.items() if is_there)
        raise ValueError(f"The device {device} cannot be used on this machine. Pass {choices}.") from None
    return chosen


def is_half(device: torch.device, precision: str) -> bool:
    """Whether the hardware has bfloat16. Emulated, it is several times slower than float32."""
    if precision != "auto":
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    abilities: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and bool(abilities.get("avx512_bf16"))


def training_precision(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, is_half(device, precision))
