"""A causal model on a live recording."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mask_torch.estimators.core.reading import warn_of_wild
from mask_torch.estimators.stepwise.method import StepMethod
from mask_torch.sequences.channels import channel_order
from mask_torch.sequences.convert import Names
from mask_torch.sequences.data import index_times
from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.times import Clock, Times, as_numbers, plain_times, without_weekends
from mask_torch.views.stepwise.module import StepKernel, held

_STEPS = 4096  # at a time
_JUDGED = 8  # the first gaps, by which a wrong unit of time is recognised


@dataclass(eq=False, repr=False)
class Stream:
    """Answers each new step of one recording in constant time and memory, as `predict` would.

    Make one with a causal model's `stream()`. `mask_torch.save` writes it with its model, and
    `mask_torch.load` gives a stream that goes on from there. An update that fails changes nothing.

    Attributes:
        model: the estimator, as it was when the stream was made.
        count: the number of steps so far.

    Examples:
        >>> x = np.sin(np.arange(200) / 5)
        >>> stream = RNTKStepRegressor(causal=True).fit([x], [x**2]).stream()
        >>> stream.update(x[:50]).shape, stream.update(x[50]).round(1), stream.count
        ((50,), array([0.3]), 51)
    """

    model: StepMethod
    facts: Tensor | None = None  # (1, F), encoded
    count: int = 0
    age: float = 0.0
    time: np.ndarray | None = None  # (1,), of the last step
    last: np.ndarray | None = None  # (1, m), the last step, from which missing values are filled
    state: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """A saved stream gives arrays in place of tensors."""
        self.facts = None if self.facts is None else torch.as_tensor(self.facts)
        self.state = {name: torch.as_tensor(value) for name, value in self.state.items()}

    @staticmethod
    def check(model: StepMethod) -> None:
        """:meta private:"""
        if not model.model_.head.kernel.causal:
            raise ValueError(
                "this model looks ahead, so it cannot answer a stream: fit it with causal=True "
                "(--causal)"
            )
        model.check_reading()

    @classmethod
    def of(cls, model: StepMethod, facts: Any) -> Self:
        """:meta private:"""
        cls.check(model)
        kernel = model.model_.head.kernel
        if kernel.facts is None:
            if facts is not None:
                raise ValueError("facts are given, and the model was fitted without any")
            return cls(copy(model))
        columns = {
            name: np.ravel([value]) for name, value in dict({} if facts is None else facts).items()
        }
        return cls(copy(model), kernel.facts.read(None, 1, columns))

    @torch.inference_mode()
    def update(self, steps: Any, times: Any = None, *, uncertainty: bool = False) -> Any:
        """The predictions (n,) for n new steps.

        Args:
            steps: (n, m); or (m,) for one step; or (n,) if there is one channel. The columns of a
                data frame are matched by name, and its index may hold the times.
            times: (n,), in the unit of the training times. Without them, steps come at the
                training rate.
            uncertainty: also return the probabilities (n, classes), or the deviations (n,).
        """
        model, head = self.model, self.model.model_.head
        if times is None and hasattr(steps, "iloc"):
            times = next(iter(index_times([steps]) or ()), None)
        kernel, steps = head.kernel, self._read(steps)
        gaps, time = self._gaps(times, len(steps))
        ages = np.concatenate([[self.age], gaps]).cumsum()[1:]
        if not self.count:
            gaps[:1] = np.inf
        cleaned = self._cleaned(steps, kernel)
        state, outputs = dict(self.state), np.empty((len(gaps), head.offset.shape[0]))
        for top in range(0, len(gaps), _STEPS):
            rows = slice(top, top + _STEPS)
            values = cleaned if len(gaps) <= _STEPS else cleaned[rows]
            facts = None if self.facts is None else self.facts.expand(len(values), -1)
            stretch = kernel.stretch(values, gaps[rows], ages[rows], facts, state)
            outputs[rows] = head.of_stretch(stretch).numpy()
        answers = model.answers(outputs, cleaned if uncertainty else None)
        if len(gaps):
            self.count, self.age, self.time = self.count + len(gaps), float(ages[-1]), time
            self.state, self.last = state, steps[-1:].copy()
        return answers if uncertainty else answers[0]

    def __repr__(self) -> str:
        return f"<Stream of {type(self.model).__name__}, after {self.count:,} steps>"

    def _cleaned(self, steps: np.ndarray, kernel: StepKernel) -> Tensor:
        values, cleaning = torch.from_numpy(steps), kernel.cleaning
        is_tame = ((cleaning.low.numpy() <= steps) & (steps <= cleaning.high.numpy())).all()
        x = Ragged(values, np.array([len(steps)]))
        if is_tame:  # the search for wild values would take a tenth of an update's time
            return cleaning.with_moves(x).values
        x, wild = kernel.cleaned(x, self.model.wild)
        if wild is not None:
            names = Names(["stream"], self.model.model_.channel_names)
            warn_of_wild(wild._replace(steps=wild.steps + self.count), names, "the training data")
        return x.values

    def _read(self, steps: Any) -> np.ndarray:
        fitted = self.model.model_
        names, channels = fitted.channel_names, fitted.head.kernel.unit.shape[0]
        if names and hasattr(steps, "columns") and isinstance(steps.columns[0], str):
            steps = steps.iloc[:, channel_order(list(steps.columns), names)]
        try:
            array = np.array(steps.detach().cpu() if isinstance(steps, Tensor) else steps, float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"the steps are not an array of numbers: {error}") from None
        if array.ndim < 2 and (channels == 1 or array.size in (0, channels)):
            array = array.reshape(-1, channels)
        if array.shape[1:] != (channels,):
            raise ValueError(f"the steps must have shape (n, {channels}); got {array.shape}")
        if not (present := np.isfinite(array)).all():
            if self.model.missing == "error":
                step, channel = np.argwhere(~present)[0]
                raise ValueError(
                    f"step {self.count + step:,} (counting from 0) has no finite value in "
                    f"{Names(None, names).channel(channel)}. With missing='interpolate' the last "
                    "value is held"
                )
            joined = array if self.last is None else np.concatenate([self.last, array])
            x = held(Ragged(torch.from_numpy(joined), np.array([len(joined)])))
            return x.values[-len(array) :].numpy()
        return array

    def _gaps(self, times: Any, count: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The gaps (n,) over the training rate, with 0 at the first step; and the last time."""
        fields, gaps = self.model.model_.head.kernel.clock, np.ones(count)
        gaps[: int(not self.count)] = 0
        if times is None or fields is None or self.model.time == "ignore" or not count:
            return gaps, None
        clock, given = Clock(*fields), plain_times(times if np.ndim(times) else [times])
        if given.shape != (count,):
            raise ValueError(f"there are {count} steps, and times has shape {given.shape}")
        if self.time is not None and (self.time.dtype.kind in "mM") != (given.dtype.kind in "mM"):
            raise ValueError("the times mix dates or durations with plain numbers")
        known = given if self.time is None else np.concatenate([self.time, given])
        if clock.working_days and known.dtype.kind == "M":
            spans = np.diff(without_weekends(as_numbers(known)))
        else:
            spans = as_numbers(np.diff(known))
        if (bad := ~(spans >= 0) | (spans == np.inf)).any() or known[0] != known[0]:
            place = count - len(spans) + int(bad.argmax()) if bad.any() else 0
            raise ValueError(
                f"step {self.count + place:,} (counting from 0) has the time {given[place]}, which "
                "is not known or lies before the last one"
            )
        # One long pause is no wrong unit, so only the start of a stream is judged.
        if len(spans) and self.count < _JUDGED <= self.count + count:
            start = np.full(max(self.count - 1, 0), self.age * clock.rate / max(self.count - 1, 1))
            judged = np.concatenate([start, spans])
            clock.relative(Times(judged, np.array([len(judged)]), known.dtype.kind in "mM"))
        gaps[count - len(spans) :] = np.where(spans > 0, spans / clock.rate, 1)
        return gaps, given[-1:].copy()
