"""Runs one graph on the NPU, profiling into ./profiling: python run.py abs-reduce-sum --mode tf1

The farm exports the profile. By hand, run `msprof --export=on --output=profiling/PROF_...` afterwards.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from graphs import GRAPHS

STEPS = 100


def load_tensorflow(mode):
    """The v1 API, with the NPU adapter of that mode loaded. The adapter reads ASCEND_DEVICE_ID."""
    import tensorflow

    if mode == "tf1":
        import npu_bridge  # noqa: F401  Importing it registers the NPU's operators.

        return tensorflow
    import npu_device

    npu_device.compat.enable_v1()
    return tensorflow.compat.v1


def session_config(tf, output):
    profiling = dict.fromkeys(("training_trace", "task_time", "hccl", "aicpu"), "on")
    profiling.update(output=str(output), aic_metrics="PipeUtilization", msproftx="off")
    config = tf.ConfigProto(allow_soft_placement=True, log_device_placement=False)
    settings = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer").parameter_map
    settings["use_off_line"].b = True
    settings["graph_run_mode"].i = 0  # inference
    settings["profiling_mode"].b = True
    settings["profiling_options"].s = json.dumps(profiling).encode()
    return config


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", choices=GRAPHS)
    parser.add_argument("--mode", required=True, choices=("tf1", "tf2-compat"))
    arguments = parser.parse_args()
    graph, tf = GRAPHS[arguments.graph], load_tensorflow(arguments.mode)

    output = Path("profiling").absolute()
    output.mkdir(exist_ok=True)
    random = np.random.RandomState(0)
    values = [random.uniform(-1, 1, shape).astype(np.float16) for shape in graph.shapes]
    with tf.Graph().as_default(), tf.Session(config=session_config(tf, output)) as session:
        inputs = [tf.placeholder(tf.float16, shape) for shape in graph.shapes]
        result = graph.build(tf, *inputs)
        feed = {placeholder: values[at] for at, placeholder in enumerate(inputs)}
        for _ in range(STEPS):
            got = session.run(result, feed)

    # A fused kernel that is fast and wrong must not pass.
    expected = graph.reference(*(value.astype(np.float64) for value in values))
    np.testing.assert_allclose(got, expected, rtol=1e-2, atol=1e-2)
    print(f"{arguments.graph}: {STEPS} steps in {arguments.mode} mode match NumPy")


if __name__ == "__main__":
    main()
