import numpy as np
import pytest
from droid_data.depth import MAX_CODE, DepthScale, decode_depth, encode_depth
from droid_data.errors import UsageError


@pytest.mark.parametrize("scale", [DepthScale(), DepthScale(0.2, 3.0, 0.0), DepthScale(0.0, 4.095, use_log=False)])
def test_every_code_survives_a_round_trip(scale):
    codes = np.arange(MAX_CODE + 1, dtype=np.uint16).reshape(64, 64)
    metres = decode_depth(codes, scale.to_info())
    assert metres.dtype == np.float32
    np.testing.assert_allclose(metres.flat[[0, -1]], [scale.depth_min, scale.depth_max], rtol=1e-6)
    np.testing.assert_array_equal(encode_depth(metres, scale.to_info()), codes)


def test_integers_are_millimetres_and_readings_out_of_range_are_clipped():
    info = DepthScale(0.0, 4.095, use_log=False).to_info()
    assert encode_depth(np.array([0, 1234, 60000], np.uint16), info).tolist() == [0, 1234, MAX_CODE]
    assert encode_depth(np.array([np.nan, -5, np.inf]), None).tolist() == [0, 0, MAX_CODE]


def test_an_empty_range_is_refused():
    with pytest.raises(UsageError, match="depth_min"):
        DepthScale(2.0, 1.0)
