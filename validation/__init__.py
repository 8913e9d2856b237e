"""Checks of the kernel that share no code with it: nothing here imports `mask_torch`.

Finite recurrent networks check the RNTK. They hold no formula for it, and only differentiate.
`validation.plain` holds the formulas, and computes an estimator's whole fitted kernel again.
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
