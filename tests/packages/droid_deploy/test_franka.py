import numpy as np
import pytest
from droid_deploy import franka
from scipy.spatial.transform import Rotation

POSTURES = np.random.default_rng(0).uniform(*franka.COMMON_RANGE, (10, 7))


def test_forward_kinematics_gives_the_pose_of_a_real_droid_frame():
    joints = (0.0437688, -0.4094368, 0.4235618, -2.4313331, -0.0275800, 1.9793098, 0.6358067)
    pose = (0.3727950, 0.1907653, 0.4371693, 2.9438691, -0.0501821, -0.1891852)
    np.testing.assert_allclose(franka.forward_kinematics(joints), pose, atol=1e-5)


@pytest.mark.parametrize("joints", POSTURES)
def test_jacobian_is_the_derivative_of_the_flange_frame(joints):
    before = franka.frames(joints)[-1]
    for column, nudge in zip(franka.jacobian(joints).T, np.eye(7) * 1e-6, strict=True):
        after = franka.frames(joints + nudge)[-1]
        turn = Rotation.from_matrix(after[:3, :3] @ before[:3, :3].T).as_rotvec()
        np.testing.assert_allclose(np.r_[(after - before)[:3, 3], turn] / 1e-6, column, atol=1e-5)


@pytest.mark.parametrize("joints", POSTURES)
def test_angles_are_extrinsic_xyz(joints):
    angles, matrix = franka.forward_kinematics(joints)[3:], franka.frames(joints)[-1, :3, :3]
    np.testing.assert_allclose(Rotation.from_euler("xyz", angles).as_matrix(), matrix, atol=1e-9)
    np.testing.assert_allclose(franka.rotation_of(angles), matrix, atol=1e-9)


def test_common_range_takes_the_tighter_limit_and_holds_the_reset_pose():
    low, high = franka.COMMON_RANGE
    assert (low[5], high[5], high[0], high[1]) == (0.5445, 3.7525, 2.7437, 1.7628)
    assert ((low < franka.RESET_JOINTS) & (high > franka.RESET_JOINTS)).all()
