"""Sums |x| by row, in two launches or in one: python abs_reduce_sum.py separate|fused"""

import sys

import numpy as np
import op_extension as ops

ROWS, COLS, STEPS = 128, 192, 100


def separate(x, between, y):
    ops.run_Abs(x, between, ROWS * COLS)
    ops.run_ReduceSum(between, y, ROWS, COLS)


def fused(x, between, y):
    ops.run_autofuse_reduce_abs_sum(x, y, ROWS, COLS)


def main():
    step = {"separate": separate, "fused": fused}[sys.argv[1]]
    x = np.random.default_rng(0).uniform(-1, 1, (ROWS, COLS)).astype(np.float32)
    between, y = np.empty_like(x), np.full(ROWS, np.nan, np.float32)
    for _ in range(STEPS):
        step(x, between, y)
    np.testing.assert_allclose(y, np.abs(x).sum(axis=1, dtype=np.float64), rtol=1e-4)


if __name__ == "__main__":
    main()
