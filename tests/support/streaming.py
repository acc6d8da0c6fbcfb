"""A small stream over every kind of feature, for tests that compare one way of reading with another."""

import numpy as np

from support.spec import EXTERIOR_1, WRIST

WINDOWS = {
    "action.joint_velocity": range(8),
    "observation.state.gripper_position": [-1, 0],
    WRIST: [-1, 0],
    EXTERIOR_1: [0],
}


def small_stream(dataset, **options):
    return dataset.stream(WINDOWS, **{"batch_size": 64, "image_size": (24, 24), "seed": 3} | options)


def assert_identical(batches, expected):
    batches = list(batches)
    assert len(batches) == len(expected) > 0
    for batch, twin in zip(batches, expected, strict=True):
        assert batch.keys() == twin.keys()
        for key in batch:
            np.testing.assert_array_equal(batch[key], twin[key], err_msg=key)
