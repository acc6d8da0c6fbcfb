"""A worker reuses a batch's memory, and never while anyone can still see that batch."""

import multiprocessing

import pytest
import torch
from droid_data.lerobot import LeRobotDataset, lending
from support import WRIST
from torch.utils.data import DataLoader, default_collate

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def load(painted):
    dataset = LeRobotDataset("a/b", painted.path, columns=[WRIST], image_size=(96, 144))
    return lambda **options: DataLoader(dataset, 8, sampler=range(390), num_workers=1, **options)


def check(painted, images, episodes, frames):
    painted.check_images((images * 255).round().byte().permute(0, 2, 3, 1).numpy(), WRIST, episodes, frames)


def ids(batch):
    return batch["episode_index"].numpy(), batch["frame_index"].numpy()


def count_buffers(items):
    batch = default_collate(items)
    batch["address"] = batch[WRIST].data_ptr()
    return batch


def test_batches_that_are_dropped_share_a_few_buffers(load, painted):
    addresses = []
    for batch in load(collate_fn=count_buffers):
        assert batch[WRIST].is_contiguous()
        check(painted, batch[WRIST], *ids(batch))
        addresses.append(batch["address"])
    assert len(set(addresses)) <= 8 and len(addresses) == 49


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("keep", [lambda images: images, lambda images: images[:].numpy()[:]], ids=["tensor", "view"])
def test_what_is_kept_never_changes(load, painted, every, keep):
    kept = [(keep(batch[WRIST]), *ids(batch)) for at, batch in enumerate(load()) if at % every == 0]
    for images, episodes, frames in kept:
        check(painted, torch.as_tensor(images), episodes, frames)


class WithTheFirstBatch:
    first = None

    def __call__(self, items):
        batch = default_collate(items)
        self.first = batch[WRIST] if self.first is None else self.first
        batch["first"] = self.first.clone()
        batch["twice"] = batch[WRIST]
        batch["flipped"] = default_collate(items)[WRIST].transpose_(2, 3)
        return batch


def test_a_collate_function_may_keep_repeat_and_reshape_a_batch(load, painted):
    kept = [
        (batch["twice"], batch["flipped"], batch["first"], ids(batch)) for batch in load(collate_fn=WithTheFirstBatch())
    ]
    for twice, flipped, first, own in kept:
        check(painted, twice, *own)
        check(painted, flipped.transpose(2, 3), *own)
        check(painted, first, *kept[0][-1])


def test_a_batch_held_across_a_fork_is_never_given_back():
    loan = lending.lend(sent := lending.stack([torch.ones(4)]))
    received = loan.receive()
    child = multiprocessing.get_context("fork").Process(target=int)
    child.start()
    child.join()
    del sent, received
    assert loan.memory[-1] == 1
