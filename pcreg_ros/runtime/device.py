"""Where the network runs."""

import torch


def choose_device(name: str) -> torch.device:
    """`name` is auto, cpu or cuda."""
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise ValueError(f"device is cuda, but torch {torch.__version__} finds no GPU; use auto or cpu")
    return torch.device("cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())  # older torch cannot tell
