"""Notice padded rows that come without their lengths, as scikit-learn's scorers pass them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from mask_torch.sequences.convert import Names, with_gaps
from mask_torch.sequences.data import SequenceData
from mask_torch.sequences.ragged import Ragged, to_host


@dataclass(frozen=True, eq=False)
class Padding:
    """The step (m,) that filled the training rows beyond their `lengths`, and the rows' width."""

    step: np.ndarray
    width: int

    @classmethod
    def of(cls, X: Any, lengths: Any, channels_first: bool) -> "Padding | None":
        """None unless all the rows that are padded end in the same finite step."""
        rows = with_gaps(X, None, channels_first, Names.of(X))
        given = to_host(lengths) if isinstance(lengths, Tensor) else np.asarray(lengths)
        last = _last_steps(rows)[rows.lengths > given]
        if not len(last) or not (last == last[0]).all():
            return None
        return cls(last[0], int(rows.lengths.max()))

    def check(self, X: Any, x: Ragged) -> None:
        """Refuse the sequences x, read from X without lengths, if they look padded likewise."""
        is_array = getattr(X, "ndim", 0) > 1 and not np.ptp(x.lengths)
        if isinstance(X, SequenceData) or not (is_array or (x.lengths == self.width).all()):
            return
        if (padded := (_last_steps(x) == self.step).all(axis=1)).any():
            raise ValueError(
                f"sequence {padded.argmax()} ends in {self.step[0]:g}, which padded the training "
                f"sequences ({padded.sum():,} in all), and no lengths are given: pass lengths=. "
                "scikit-learn's scorers drop that, so give them a list of unpadded sequences, a "
                "SequenceData, or rows that are padded with NaN"
            )


def _last_steps(x: Ragged) -> np.ndarray:
    return to_host(x.values[x.index(x.starts + x.lengths - 1)].float())
