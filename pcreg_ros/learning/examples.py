"""Pairs as an objective learns from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

Kind = TypeVar("Kind", bound="Examples")


@dataclass(frozen=True)
class Examples:
    """Every field is a tensor whose first axis is the pairs, so that many travel and are stored as one."""

    T_target_source: Tensor  # in the network's units

    def __len__(self) -> int:
        return len(self.T_target_source)

    def to(self: Kind, device: torch.device) -> Kind:
        return self._map(lambda field: field.to(device, non_blocking=True))

    def pin_memory(self: Kind) -> Kind:
        """torch's DataLoader calls this, on a thread of its own."""
        return self._map(Tensor.pin_memory)

    def split(self: Kind, size: int) -> list[Kind]:
        parts = (torch.split(field, size) for field in vars(self).values())
        return [type(self)(*fields) for fields in zip(*parts, strict=True)]

    def _map(self: Kind, change: Callable[[Tensor], Tensor]) -> Kind:
        return type(self)(*map(change, vars(self).values()))


def joined(parts: Sequence[Kind]) -> Kind:
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*(torch.cat(field) for field in fields))
