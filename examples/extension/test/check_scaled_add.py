"""Run on a machine with an NPU, with the wheel installed."""

import scaled_ops
import torch

x, y = torch.randn(8, 64), torch.randn(64)
result = scaled_ops.scaled_add(x.to("npu"), y.to("npu"), alpha=2)
torch.testing.assert_close(result.cpu(), x + 2 * y)
print("scaled_add: passed")
