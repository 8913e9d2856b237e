"""Lengths may come as int32, in which their products and offsets would overflow."""

import numpy as np
import pytest

from mask_torch.kernel.backends.fused_cpu.schedule import tasks
from mask_torch.sequences.convert import as_ragged


@pytest.mark.parametrize("pairing", ["cross", "paired"])
def test_32_bit_lengths_are_planned_in_64_bits(pairing):
    steps = 70_000  # its square is past 2**32
    x = as_ragged(np.zeros((2, steps + 1), np.float32), np.full(2, steps, np.int32))
    assert x.lengths.dtype == x.starts.dtype == np.int64
    work = tasks(x.lengths, x.lengths, pairing, last=False, features=3)
    assert sum(task.cost for task in work) > 2 * steps**2


def test_a_reversed_batch_has_its_lengths_as_a_tensor():
    x = as_ragged([np.zeros(3), np.zeros(5)])
    assert x[::-1].grid().counts.tolist() == [5, 3]
    assert x[:1][::-1].grid().counts.tolist() == [3]
