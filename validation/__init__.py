"""Finite recurrent networks that check the RNTK before it is used.

This package holds no formula for the kernel and imports nothing from `mask_torch`. It is handed
the kernel under test, and compares it with networks and their gradients.
"""

from validation.architecture import Architecture
from validation.certificate import certify
from validation.empirical import empirical_kernel
from validation.network import ElmanNetwork
from validation.plots import plot_study
from validation.report import Report
from validation.studies import study

__all__ = [
    "Architecture",
    "ElmanNetwork",
    "Report",
    "certify",
    "empirical_kernel",
    "plot_study",
    "study",
]
