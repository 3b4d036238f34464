import numpy as np
import pytest

import tnlang as tn
from tnlang.model.intake import as_array

ROW = np.ma.array([1, 999], mask=[0, 1])


@pytest.mark.parametrize(
    "data", [np.ma.stack([ROW, ROW])[None], [[ROW, ROW]], ([[1, np.ma.masked], ROW],)]
)
def test_masked_entries_are_missing_at_any_depth(data):
    np.testing.assert_array_equal(as_array(data, "x"), [[[1, np.nan], [1, np.nan]]])


def test_a_list_that_holds_itself_is_refused():
    data = []
    data.append(data)
    with pytest.raises(tn.DataError, match="not an array"):
        as_array(data, "x")


def test_torch_tensors_give_their_values():
    torch = pytest.importorskip("torch")
    weight = torch.tensor([1.0, 2.5], requires_grad=True)
    for data in (weight, list(weight), weight.bfloat16(), (weight * 1j).conj() * 1j):
        np.testing.assert_array_equal(as_array(data, "x"), [1, 2.5])
    np.testing.assert_array_equal(as_array((weight * 1j).conj(), "x"), [-1j, -2.5j])
