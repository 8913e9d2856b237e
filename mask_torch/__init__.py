"""The Recurrent Neural Tangent Kernel, and kernel methods for sequences of unequal length."""

__version__ = "0.1.0"
