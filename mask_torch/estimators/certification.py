"""The gate: finite networks check the kernel before its result is used."""

import logging
import math
import warnings
from typing import TYPE_CHECKING

import torch
from torch.nn.functional import pad

from mask_torch.estimators.mixture import Mixture
from mask_torch.sequences.ragged import Ragged

if TYPE_CHECKING:
    from validation import Report

_SAMPLE = 32

logger = logging.getLogger("mask_torch")


class CertificationError(ValueError, RuntimeError):
    """Finite networks contradict the kernel."""


def certified(mixture: Mixture, x: Ragged) -> "Report":
    from validation import certify

    some = x[:: math.ceil(len(x) / _SAMPLE)]
    shown = [view(some) for view in mixture.views]
    widest = max(view.values.shape[1] for view in shown)
    sequences: list[torch.Tensor] = []
    for view in shown:
        # Zero channels, with a gain that offsets their number, leave the kernel as it is. So one
        # set of networks can read crops of any view.
        width = view.values.shape[1]
        values = pad(view.values, (0, widest - width)) * math.sqrt(widest / width)
        values = values.to(mixture.runtime.device, mixture.working_dtype)
        sequences += view.with_values(values).unbind()
    report = certify(mixture.rntk, sequences, seed=0)
    if report.verdict == "fail":
        raise CertificationError(f"the kernel failed certification: {report.reason}")
    if report.verdict == "inconclusive":
        warnings.warn(f"certification was inconclusive: {report.reason}", stacklevel=2)
    else:
        logger.info("Certification passed: the kernel %s.", report.reason)
    return report
