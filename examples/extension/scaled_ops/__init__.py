"""Operators for Ascend NPUs."""

import torch
import torch_npu  # noqa: F401 (loads the library that _C links to)

from . import _C  # noqa: F401 (registers torch.ops.scaled_ops)


def scaled_add(x, y, alpha=1):
    """x + alpha * y."""
    return torch.ops.scaled_ops.scaled_add(x, y, alpha)
