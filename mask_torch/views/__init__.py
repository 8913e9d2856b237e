"""The ways in which a sequence is shown to a network, and the mixture of their kernels."""
