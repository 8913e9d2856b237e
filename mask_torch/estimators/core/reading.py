"""An estimator's input: numeric steps, with the channels that it was fitted on."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from mask_torch.checks import check_choice, check_flag
from mask_torch.encoders.base import Encoder
from mask_torch.encoders.choice import choose_encoder
from mask_torch.encoders.symbols import Symbols
from mask_torch.kernel.devices import for_computing
from mask_torch.sequences.channels import channel_order, with_channels
from mask_torch.sequences.convert import (
    Names,
    checked_missing,
    complete_steps,
    missing_for,
    require_channels,
    with_gaps,
)
from mask_torch.sequences.padding import Padding
from mask_torch.sequences.ragged import Ragged
from mask_torch.sequences.times import TIME_MODES
from mask_torch.views.cleaning import WILD_MODES, Cleaned, Cleaning, Wild, fit_cleaning
from mask_torch.views.extras import Extras, fit_extras


class Reading(NamedTuple):
    """The parameters that say how to read an input. All but `facts` may change after `fit`."""

    missing: str
    channels_first: bool
    wild: str
    time: str
    facts: Any


class Raw(NamedTuple):
    """Sequences before they are cleaned, with NaN for the values that are yet to be filled.

    `extras` gave them their gaps and facts. If they are `sparse`, a channel may be lacking.
    """

    x: Ragged
    names: Names
    encoder: Encoder | None
    padding: Padding | None = None
    extras: Extras = Extras()
    sparse: bool = False

    def take(self, rows: np.ndarray) -> "Raw":
        ids = self.names.ids
        names = self.names._replace(ids=[str(row) if ids is None else ids[row] for row in rows])
        return self._replace(x=self.x[rows], names=names)


def read_training(X: Any, lengths: Any, encoder: Any, reading: Reading, y: Any = None) -> Raw:
    """Fit the encoder that the setting `encoder` asks for, if any, on X and y, and read X."""
    chosen = choose_encoder(encoder, X)
    raw = _read(X, lengths, None if chosen is None else chosen.fit(X, y), reading)
    timed = reading.time == "auto" and _has_input_steps(raw.encoder)
    extras, x = fit_extras(raw.x, X, timed, reading.facts, channels_first=reading.channels_first)
    raw = _checked(raw._replace(x=x, extras=extras), X, reading)
    if lengths is None:
        return raw
    return raw._replace(padding=Padding.of(X, lengths, reading.channels_first))


@dataclass(frozen=True, eq=False)
class Intake:
    """How a fitted kernel turns any input into the steps that its views see."""

    encoder: Encoder | None
    channel_names: list[str] | None
    cleaning: Cleaning
    padding: Padding | None

    @property
    def channels(self) -> int:
        return len(self.cleaning.fill)

    def read(self, X: Any, lengths: Any, reading: Reading) -> Ragged:
        return self.cleaned(self.raw(X, lengths, reading), reading)

    def raw(self, X: Any, lengths: Any, reading: Reading) -> Raw:
        """Channels are matched by name where both sides have names, and otherwise by position."""
        x, names, *_ = _read(X, lengths, self.encoder, reading)
        if names.channels and self.channel_names and names.channels != self.channel_names:
            theirs, ours = list(names.channels), self.channel_names
            if X.sparse:
                x = with_channels(x, theirs, ours)
            else:
                x = x.with_values(x.values[:, channel_order(theirs, ours)])
        require_channels(x, self.channels)
        extras = self.cleaning.extras(reading.time == "auto")
        x = extras.attached(x, X, channels_first=reading.channels_first)
        names = names._replace(channels=self.channel_names or names.channels)
        raw = _checked(Raw(x, names, self.encoder, None, extras), X, reading)
        if lengths is None and self.padding is not None:
            self.padding.check(X, raw.x)
        return raw

    def cleaned(self, raw: Raw, reading: Reading) -> Ragged:
        x, wild = self.cleaning(raw.x, reading.wild)
        warn_of_wild(wild, raw.names, "the training data")
        return x

    def warn_if_far_out(self, x: Ragged, names: Names) -> None:
        """The kernel is an angle, so it does not tell how far outside the training data x lies."""
        if len(found := np.argwhere(self.cleaning.far_out(x))):
            names, more = names._replace(channels=self.channel_names), len(set(found[:, 0])) - 1
            warnings.warn(
                f"{names.sequence(found[0, 0])} is unlike the training data"
                + (f", as are {more:,} more" if more else "")
                + f": its {names.channel(found[0, 1])} lies far outside their range. The model "
                "does not extrapolate, so do not trust its prediction",
                stacklevel=3,
            )

    def on_input(
        self, X: Any, lengths: Any, reading: Reading, x: Ragged, values: np.ndarray
    ) -> list[np.ndarray]:
        """`values` (S,) for the steps of x, as an array for the steps or words of each input."""
        if self.encoder is not None:
            parts = zip(self.encoder.spans(X), np.split(values, x.starts[1:]), strict=True)
            return [spans.totals(part)[1] for spans, part in parts]
        if (timing := self.cleaning.timing) is not None:
            with warnings.catch_warnings(action="ignore"):  # reading x has given them
                x = self.raw(X, lengths, reading).x
            values = timing.on_steps(x, values)
        if reading.missing != "drop":
            return np.split(values, x.starts[1:])
        complete = complete_steps(X, lengths, channels_first=reading.channels_first)
        spread = np.zeros(len(complete.values))
        spread[complete.values.numpy()] = values
        return np.split(spread, complete.starts[1:])


def fit_intake(
    raw: Raw, reading: Reading, standardize: bool, profiles: bool = True
) -> tuple[Intake, Cleaned]:
    """With `profiles`, sparse channels are summarised."""
    measured, sparse = raw.encoder is None, raw.sparse and profiles
    cleaned = fit_cleaning(raw.x, reading.wild, standardize, measured, raw.extras, sparse)
    warn_of_wild(cleaned.wild, raw.names, "the other sequences")
    names = None if raw.names.channels is None else list(raw.names.channels)
    return Intake(raw.encoder, names, cleaned.cleaning, raw.padding), cleaned


def _read(X: Any, lengths: Any, encoder: Encoder | None, reading: Reading) -> Raw:
    check_choice("wild", reading.wild, WILD_MODES)
    check_choice("time", reading.time, TIME_MODES)
    names, channels_first = Names.of(X), check_flag("channels_first", reading.channels_first)
    if encoder is not None:
        if lengths is not None:
            raise ValueError(f"{type(encoder).__name__} reads whole inputs: leave out lengths=")
        X, names, channels_first = encoder.transform(X), Names(names.ids), False
    with torch.no_grad():
        x = X if isinstance(X, Ragged) else with_gaps(X, lengths, channels_first, names)
    values = for_computing(x).values.detach()
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    return Raw(x.with_values(values), names, encoder)


def _checked(raw: Raw, X: Any, reading: Reading) -> Raw:
    missing = missing_for(X, reading.missing)
    return raw._replace(x=checked_missing(raw.x, missing, raw.names), sparse=missing == "mask")


def _has_input_steps(encoder: Encoder | None) -> bool:
    """Whether the steps are the input's own, so that its times are theirs."""
    return encoder is None or isinstance(encoder, Symbols)


def warn_of_wild(wild: Wild | None, names: Names, others: str) -> None:
    if wild is None:
        return
    value, cells, sequences = wild.values[0], len(wild.values), len(np.unique(wild.sequences))
    extent = "" if cells == 1 else f", as are {cells - 1:,} more"
    extent += "" if sequences == 1 else f" ({sequences:,} sequences in all)"
    repairs = {False: "interpolated", True: "clipped"}
    done = " or ".join(repairs[clipped] for clipped in np.unique(wild.clipped).tolist())
    warnings.warn(
        f"{names.sequence(wild.sequences[0])} has the wild value {value:g} at step "
        f"{wild.steps[0]}, {names.channel(wild.channels[0])} (counting from 0). It is far outside "
        f"the usual range and unlike {others}{extent}: {done}. If it marks a missing value, read "
        f"the file with --na={value:g} (na=). To use it as it is, set wild='keep' (--wild keep)",
        stacklevel=2,
    )
