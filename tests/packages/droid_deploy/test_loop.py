"""The control loop on a fake clock, with injected delays."""

import itertools

import numpy as np
import pytest
from droid_deploy import FRANKA, DeployError, Execution, History, Lockstep, MismatchError, Safety, rollout
from droid_deploy.droid import JOINTS, WRIST
from support.robots import Arm, ScriptedPolicy

MOVE, TICK = Safety(enable_motion=True), 1 / 15


def drive(script, ticks, latency=lambda: 0.0, **options):
    clock = Lockstep(latency)
    arm = Arm(limits=FRANKA, clock=clock)
    policy = ScriptedPolicy(lambda window: script(len(arm.actions)))
    return arm, rollout(policy, arm, ticks=ticks, safety=MOVE, clock=clock, **options)


def stamped_run(ticks, latency=lambda: 0.0, **options):
    """The robot shows its tick in the picture; each row then names the tick it is for, and its observation's."""

    def stamp(arm, observation):
        observation[WRIST][0, 0, 0] = len(arm.actions) % 256

    def script(window):
        chunk, seen = np.zeros((8, 8)), int(window[WRIST][0, 0, 0, 0])
        chunk[:, 0], chunk[:, 2] = (seen + np.arange(8)) % 256 * 1e-5, seen * 1e-5
        return chunk

    clock = Lockstep(latency)
    arm = Arm(limits=FRANKA, clock=clock, fault=stamp)
    report = rollout(ScriptedPolicy(script), arm, ticks=ticks, safety=MOVE, clock=clock, **options)
    actions = np.array(arm.actions[:ticks]) * 1e5
    return actions[:, 0], actions[:, 2], report


@pytest.mark.parametrize(("every", "expected"), [(None, 4), (1, 1), (3, 3), (8, 8)])
def test_plain_execution_follows_the_newest_chunk(every, expected):
    meant_for, seen, _ = stamped_run(20, execution=Execution(every))
    assert meant_for == pytest.approx(np.arange(20))
    assert seen == pytest.approx(np.arange(20) // expected * expected)


@pytest.mark.parametrize("m", [0.01, 0.1, -0.5])
def test_ensembling_is_acts(m):
    _, seen, _ = stamped_run(20, execution=Execution(m=m))
    votes = [np.arange(max(tick - 7, 0), tick + 1) for tick in range(20)]
    assert seen == pytest.approx([np.average(each, weights=np.exp(-m * np.arange(len(each)))) for each in votes])


def test_chunks_delayed_by_up_to_200_ms_stay_aligned_and_never_run_out():
    random = np.random.default_rng(0)
    meant_for, seen, report = stamped_run(1000, lambda: random.uniform(0, 0.21))
    assert meant_for == pytest.approx(np.arange(1000) % 256)
    assert (report.ticks, report.ticks_without_action, report.missed_deadlines) == (1000, 0, 0)
    assert ((meant_for - seen) % 256).max() > 5


def test_whole_chunks_are_asked_for_early_once_inference_is_seen_to_be_slow():
    _, _, report = stamped_run(100, lambda: 2 * TICK, execution=Execution(8))
    assert report.ticks_without_action == 2


def test_a_gap_between_chunks_is_a_hold():
    delays = itertools.chain([0, 0, 0, 6 * TICK], itertools.repeat(0))
    arm, report = drive(lambda tick: [0.01] * 7 + [0.8], 14, lambda: next(delays))
    assert report.ticks_without_action == 2
    assert np.array(arm.actions[:14])[:, 0] == pytest.approx([0.01] * 8 + [0] * 2 + [0.01] * 4)
    assert {action[7] for action in arm.actions} == {0.8}


def test_deadlines_are_absolute_and_missed_ticks_are_not_made_up():
    clock = Lockstep()

    def dawdle(arm, observation):
        clock.wait_until(clock.now() + (2.6 * TICK if len(arm.actions) == 5 else 0.02))

    arm = Arm(limits=FRANKA, clock=clock, fault=dawdle)
    report = rollout(ScriptedPolicy(lambda window: np.zeros(8)), arm, ticks=12, safety=MOVE, clock=clock)
    sent = (np.array(arm.times[:-1]) - arm.times[0]) / TICK
    assert sent == pytest.approx([0, 1.3, 2.3, 3.3, 4.3, 7.6, 8.3, 9.3, 10.3, 11.3])
    assert report.missed_deadlines == 2 and report.worst_lateness_ms == pytest.approx(2600 * TICK)


def test_history_pads_with_the_first_frame_and_copies():
    history, buffer = History(ScriptedPolicy(None, inputs={JOINTS: [-3, -1, 0]})), np.zeros(1)
    windows = []
    for tick in range(6):
        buffer[:] = tick
        history.add({JOINTS: buffer})
        windows.append(history.window()[JOINTS][:, 0].tolist())
    assert windows == [[max(tick - 3, 0), max(tick - 1, 0), tick] for tick in range(6)]


def test_an_instruction_is_required_and_can_be_given():
    heard = []
    policy = ScriptedPolicy(lambda window: heard.append(window["task"]) or np.zeros(8))
    policy.reads_text = True
    with pytest.raises(MismatchError, match="--task"):
        rollout(policy, Arm(), ticks=1, clock=Lockstep())
    rollout(policy, Arm(), ticks=1, task="wave", clock=Lockstep())
    assert set(heard) == {"wave"}


def test_a_plan_must_come_within_each_chunk():
    with pytest.raises(DeployError, match="from 1 to 8"):
        drive(lambda tick: np.zeros(8), 1, execution=Execution(9))
