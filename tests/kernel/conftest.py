import os

import pytest
import torch

BACKENDS = os.environ.get("MASK_TORCH_TEST_BACKENDS", "torch,numba").split(",")


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def device(backend):
    """Triton runs on the GPU if there is one, and on the CPU under its interpreter."""
    compiled = backend == "triton" and not os.environ.get("TRITON_INTERPRET")
    return torch.device("cuda" if compiled and torch.cuda.is_available() else "cpu")
