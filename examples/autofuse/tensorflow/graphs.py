"""The graphs to fuse. `build` takes TensorFlow's v1 API and the inputs; `reference` is the same sum in NumPy."""

from collections import namedtuple

import numpy as np

Graph = namedtuple("Graph", ["shapes", "build", "reference"])

GRAPHS = {
    "abs-reduce-sum": Graph(
        shapes=[(128, 192)],
        build=lambda tf, x: tf.reduce_sum(tf.abs(x), axis=1),
        reference=lambda x: np.abs(x).sum(axis=1),
    ),
    "abs-relu-exp": Graph(
        shapes=[(128, 192)],
        build=lambda tf, x: tf.exp(tf.nn.relu(tf.abs(x))),
        reference=lambda x: np.exp(np.abs(x)),
    ),
    "abs-add-relu": Graph(
        shapes=[(128, 192), (192,)],
        build=lambda tf, x, bias: tf.nn.relu(tf.add(tf.abs(x), bias)),
        reference=lambda x, bias: np.maximum(np.abs(x) + bias, 0),
    ),
}
