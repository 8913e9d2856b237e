import torch

from validation import Architecture

ARCHITECTURES = {
    "default": Architecture(),
    "paper": Architecture(sigma_w=2.0, sigma_u=0.316, sigma_b=1e-5, readout="sum"),
    "erf-last": Architecture(activation="erf", readout="last", sigma_v=0.7),
    "deep": Architecture(n_layers=3, sigma_w=1.0),
    "deep-erf-both-ways": Architecture(n_layers=2, activation="erf", bidirectional=True),
}


def ragged(lengths=(9, 12, 3, 7, 10, 1, 8), channels=2, dtype=torch.float32, seed=0):
    """Noise around a level that each sequence has for itself."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(*shape, generator=generator, dtype=torch.float64)

    return [(normal(1, channels) + normal(length, channels)).to(dtype) for length in lengths]
