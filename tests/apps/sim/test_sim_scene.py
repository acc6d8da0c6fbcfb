import itertools
import math
import re

import numpy as np
import pytest
from droid_sim import wording
from droid_sim.scene import HELD_OUT_COMBINATIONS, draw_scene


def scenes(count, **options):
    return [draw_scene(np.random.default_rng(seed), **options) for seed in range(count)]


def combination(scene):
    item = scene.items[scene.task.moved]
    return item.colour, item.shape, scene.task.skill


def test_recorded_and_held_out_combinations_divide_all_of_them():
    recorded = {combination(each) for scene in scenes(400, full=True) for each in (scene, scene.swapped())}
    held_out = {combination(scene) for scene in scenes(80, full=True, held_out=True)}
    assert held_out == HELD_OUT_COMBINATIONS
    assert not recorded & held_out
    assert len(recorded) + len(held_out) == 6 * 3 * 3


def test_items_cover_the_area_apart_and_in_any_colour():
    drawn = scenes(150, full=False)
    places = np.array([[(item.x, item.y) for item in scene.items] for scene in drawn])
    assert (np.ptp(places, axis=0) > (0.28, 0.38)).all()
    for scene in drawn:
        assert [item.shape for item in scene.items] == ["block"] * 3 + ["bowl"] * 2
        assert len({item.colour for item in scene.items}) == 5
        assert min(math.dist((a.x, a.y), (b.x, b.y)) for a, b in itertools.combinations(scene.items, 2)) > 0.09
    assert len({(scene.task.moved, combination(scene)) for scene in drawn}) == 3 * 6


@pytest.mark.parametrize("full", [False, True])
def test_the_fixed_task_is_always_the_same_sentence(full):
    drawn = scenes(20, full=full, fixed=True)
    assert {wording.plain_sentence(scene) for scene in drawn} == {"put the red block in the blue bowl"}
    assert all(len({item.colour for item in scene.items}) == len(scene.items) for scene in drawn)


def test_each_held_out_pattern_has_a_word_that_is_never_recorded():
    def words(pattern):
        return set(re.findall(r"[a-z]+", " ".join(pattern).lower()))

    tasks = [("put", 0), ("stack", 0), ("place", 1), ("place", -1)]
    recorded = set().union(*(words(pattern) for task in tasks for pattern in wording.patterns(*task)))
    assert all(words(pattern) - recorded for task in tasks for pattern in wording.patterns(*task, held_out=True))
