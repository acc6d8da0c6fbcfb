import pytest
from droid_data import DataError, Part, open_dataset
from droid_policy.training.split import split_episodes


@pytest.mark.parametrize("folds", [2, 3, 5])
def test_folds_hold_out_each_episode_once_and_never_split_a_labs_day(cosmos, folds):
    roots = (cosmos.success, cosmos.failure)
    parts = [Part(open_dataset(root.path)) for root in roots]
    held_out = []
    for fold in range(folds):
        splits = split_episodes(parts, folds, fold)
        training, held = (
            {
                (root.lab(each), root.day(each))
                for root, split in zip(roots, splits, strict=True)
                for each in split[side]
            }
            for side in (0, 1)
        )
        assert training and held and training.isdisjoint(held)
        assert sorted(splits[0][0] + splits[0][1]) == list(range(24))
        held_out += splits[0][1]
    assert sorted(held_out) == list(range(24))


@pytest.mark.parametrize(("episodes", "held"), [(24, 2), (4, 1), (2, 1), (1, 0)])
def test_without_ids_a_tenth_is_held_out_but_never_everything(variant, episodes, held):
    dataset = open_dataset(variant(episode_ids=False, cameras=()).path)
    [(training, held_out)] = split_episodes([Part(dataset, episodes=range(episodes))], 10, 0)
    assert (len(training), len(held_out)) == (episodes - held, held)


def test_one_day_is_split_by_episode_and_zero_folds_hold_out_nothing(painted):
    dataset = open_dataset(painted.path)
    assert [len(side) for side in split_episodes([Part(dataset, episodes=[0, 1, 2])], 10, 0)[0]] == [2, 1]
    assert split_episodes([Part(dataset)], 0, 0) == [(list(range(24)), [])]


@pytest.mark.parametrize(("folds", "fold"), [(1, 0), (5, 5), (0, 1), (50, 40)])
def test_a_fold_that_does_not_exist_is_refused(painted, folds, fold):
    with pytest.raises(DataError, match="--fold"):
        split_episodes([Part(open_dataset(painted.path))], folds, fold)
