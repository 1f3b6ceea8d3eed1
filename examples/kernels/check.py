"""Checks the installed wheel of these kernels against NumPy: SK_ACLGRAPH_NPU_ARCH=host python check.py"""

import numpy as np
import op_extension as ops


def run(kernel, inputs, output_shape, *scalars):
    """The kernel's result as an array. On an NPU the data goes there and back as torch tensors."""
    tensors = [*inputs, np.full(output_shape, np.nan, np.float32)]
    if ops.SELECTED_NPU_ARCH == "host":
        return kernel(*tensors, *scalars)
    import torch
    import torch_npu  # noqa: F401

    return kernel(*(torch.from_numpy(tensor).npu() for tensor in tensors), *scalars).cpu().numpy()


def main():
    random = np.random.default_rng(0)
    # Less than one block of 32 bytes, ragged tiles, and whole tiles.
    shapes = [(1, 3), (37, 2501), (64, 4096)]
    for rows, cols in shapes:
        x, y = random.standard_normal((2, rows, cols), np.float32)
        np.testing.assert_array_equal(run(ops.run_add_custom, [x, y], x.shape, x.size), x + y)
        np.testing.assert_array_equal(run(ops.run_Abs, [x], x.shape, x.size), np.abs(x))
        for kernel, values in ((ops.run_ReduceSum, x), (ops.run_autofuse_reduce_abs_sum, np.abs(x))):
            expected = values.sum(axis=1, dtype=np.float64)
            np.testing.assert_allclose(run(kernel, [x], rows, rows, cols), expected, rtol=1e-5, atol=1e-3)
    print(f"4 kernels match NumPy on {len(shapes)} shapes ({ops.SELECTED_NPU_ARCH})")


if __name__ == "__main__":
    main()
