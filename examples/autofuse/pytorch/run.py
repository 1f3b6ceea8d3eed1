"""Runs (a + b) >= c on the NPU, profiling into ./profiling: python run.py --mode compiled

Needs CANN 9.0 and torch_npu 2.9, or later ones.
"""

import argparse
import os

import torch
import torch_npu

STEPS = 100


def add_ge(a, b, c):
    return torch.ge(torch.add(a, b), c)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", required=True, choices=("eager", "compiled"))
    mode = parser.parse_args().mode

    # Not a fixed npu:0, since other devices stay visible under the profiler.
    device = f"npu:{os.environ.get('ASCEND_DEVICE_ID', '0')}"
    torch.npu.set_device(device)
    torch.manual_seed(0)
    values = [torch.randn(128, 50) for _ in range(3)]
    inputs = [value.to(device) for value in values]
    function = add_ge
    if mode == "compiled":
        function = torch.compile(add_ge, dynamic=False, fullgraph=True, options={"npu_backend": "ascendc"})
    # The first call compiles, and is kept out of the profile.
    torch.testing.assert_close(function(*inputs).cpu(), add_ge(*values))

    profiler = torch_npu.profiler
    detail = profiler._ExperimentalConfig(
        profiler_level=profiler.ProfilerLevel.Level2, aic_metrics=profiler.AiCMetrics.PipeUtilization
    )
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
        on_trace_ready=profiler.tensorboard_trace_handler("profiling"),
        experimental_config=detail,
    ):
        for _ in range(STEPS):
            function(*inputs)
        torch.npu.synchronize()
    print(f"add_ge: {STEPS} steps in {mode} mode")


if __name__ == "__main__":
    main()
