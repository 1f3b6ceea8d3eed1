"""Runs the standalone executable of add_custom, which is on PATH, and checks the file that it writes."""

import json
import subprocess

import numpy as np

x, y = np.random.default_rng(0).uniform(-1, 1, (2, 4096)).astype(np.float32)
x.tofile("x.bin")
y.tofile("y.bin")
command = ["run_add_custom", "x=x.bin", "y=y.bin", f"z=z.bin:{x.nbytes}", f"totalLength={x.size}"]
result = json.loads(subprocess.check_output(command).splitlines()[-1])
assert result["status"] == "passed", result
np.testing.assert_array_equal(np.fromfile("z.bin", np.float32), x + y)
