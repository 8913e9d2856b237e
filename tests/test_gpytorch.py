import copy
import pickle

import pytest
import torch

from mask_torch import RNTK
from tests.kernel.helpers import assert_near, gradients, leaves, sequences

gpytorch = pytest.importorskip("gpytorch")
from mask_torch.gpytorch import RNTKKernel, pack  # noqa: E402


class Process(gpytorch.models.ExactGP):
    def __init__(self, rows, targets, kernel):
        super().__init__(rows, targets, gpytorch.likelihoods.GaussianLikelihood())
        self.covariance = kernel

    def forward(self, rows):
        mean = rows.new_zeros(rows.shape[:-1])
        return gpytorch.distributions.MultivariateNormal(mean, self.covariance(rows))


@pytest.fixture
def X():
    return sequences([4, 1, 7, 3, 5, 2])


def test_rows_hold_length_channels_steps_and_zeros():
    X = [torch.tensor([[1.0, 2.0], [0.0, 0.0]]), torch.tensor([[3.0, 4.0]])]
    assert pack(X).tolist() == [[2, 2, 1, 2, 0, 0], [1, 2, 3, 4, 0, 0]]
    assert torch.equal(pack([x.T for x in X], channels_first=True), pack(X))
    assert pack(torch.ones(1, 301, dtype=torch.bfloat16))[0, 0].item() == 301
    with pytest.raises(ValueError, match="sequence 0 has 2 steps, and max_length is 1"):
        pack(X, max_length=1)


def test_values_are_those_of_the_module(X):
    plain = RNTK(readout="last", bidirectional=True)
    kernel, rows, expected = RNTKKernel(plain), pack(X, max_length=11), plain(X)
    assert torch.equal(kernel(rows).to_dense(), expected)
    assert_near(kernel(rows[:2], rows[2:]).to_dense(), expected[:2, 2:], 1e-12)
    assert_near(kernel(rows)[1:3, :4].to_dense(), expected[1:3, :4], 1e-12)
    assert_near(kernel(rows, diag=True), expected.diagonal(), 1e-12)
    assert_near(kernel(rows[:3], rows[3:]).diagonal(), expected.diagonal(3), 1e-12)
    assert kernel(rows[:0], rows).to_dense().shape == (0, 6)


def test_batches_broadcast(X):
    kernel, rows, expected = RNTKKernel(RNTK()), pack(X), RNTK()(X)
    batch = rows.view(2, 3, -1)
    assert_near(kernel(batch).to_dense(), torch.stack([expected[:3, :3], expected[3:, 3:]]), 1e-12)
    assert_near(kernel(batch, rows).to_dense(), expected.view(2, 3, 6), 1e-12)
    assert_near(kernel(batch, diag=True), expected.diagonal().view(2, 3), 1e-12)


def test_it_combines_with_kernels_on_other_columns(X):
    rows, age = pack(X), torch.linspace(0, 1, 6, dtype=torch.float64)[:, None]
    other = gpytorch.kernels.RBFKernel(active_dims=[0]).double()
    kernel = other * RNTKKernel(RNTK(), active_dims=range(1, 1 + rows.shape[1]))
    found = kernel(torch.cat([age, rows], dim=1)).to_dense()
    assert_near(found, other(age).to_dense() * RNTK()(X), 1e-12)


def test_the_posterior_is_the_closed_form(X):
    targets = torch.tensor([0.3, -1.0, 0.8, 0.1], dtype=torch.float64)
    model = Process(pack(X[:4], max_length=9), targets, RNTKKernel()).double().eval()
    with torch.no_grad():
        posterior, gram = model(pack(X[4:], max_length=9)), model.covariance.kernel(X)
        solved = torch.linalg.solve(
            gram[:4, :4] + model.likelihood.noise * torch.eye(4), gram[:4, 4:]
        )
        assert_near(posterior.mean, targets @ solved, 1e-9)
        assert_near(posterior.covariance_matrix, gram[4:, 4:] - gram[4:, :4] @ solved, 1e-9)


def test_the_marginal_likelihood_reaches_sigmas_and_inputs(X):
    X, targets = leaves(X), torch.linspace(-1, 1, 6, dtype=torch.float64)
    rows = pack(X)
    model = Process(rows, targets, RNTKKernel()).double()
    wanted = [*X, *model.covariance.parameters()]
    assert len(wanted) == 10
    found = model.likelihood(model(rows)).log_prob(targets)
    covariance = model.covariance.kernel(X) + model.likelihood.noise * torch.eye(6)
    expected = torch.distributions.MultivariateNormal(0 * targets, covariance).log_prob(targets)
    assert_near(gradients(found, wanted), gradients(expected, wanted), 1e-9)


def test_equal_rows_in_two_tensors_each_get_a_gradient(X):
    left, right = leaves(X), leaves(X)
    found = RNTKKernel(RNTK())(pack(left), pack(right)).to_dense()
    assert_near(gradients(found, right), gradients(RNTK()(left, right), right), 1e-9)


def test_copies_keep_the_sigmas(X):
    kernel, rows, restored = RNTKKernel(RNTK(0.7, learnable=True)), pack(X), RNTKKernel()
    restored.load_state_dict(kernel.state_dict())
    for other in (restored, copy.deepcopy(kernel), pickle.loads(pickle.dumps(kernel))):
        assert torch.equal(other(rows).to_dense(), kernel(rows).to_dense())


@pytest.mark.parametrize(
    "spoil", [lambda r: r[:, 2:], lambda r: r / 3, lambda r: r[:, :-2], lambda r: r[:, :1]]
)
def test_rows_that_pack_did_not_make_are_refused(X, spoil):
    with pytest.raises(ValueError, match="pack"):
        RNTKKernel()(spoil(pack(X))).to_dense()
