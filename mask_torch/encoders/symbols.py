"""Letters, tokens and events as codes, beside any numeric channels."""

import hashlib
import math
import warnings
from collections import Counter
from itertools import accumulate
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from mask_torch.checks import check_choice, check_count
from mask_torch.encoders import amino_acids
from mask_torch.encoders.base import Encoder, Inputs, Spans
from mask_torch.resources import require_memory
from mask_torch.sequences.channels import channel_order
from mask_torch.sequences.data import count, listing, quote
from mask_torch.sequences.ragged import Ragged

_ONE_LENGTH = 0.9  # if this share of the sequences have one length, their places are compared
_ALIGNED = 3  # times the variance between places that chance gives
_PROTEIN_SHARE = 0.97  # English in capitals has 12% of B, J, O, U and Z
_PROTEIN_LETTERS = 15  # in common use; DNA with ambiguity codes has four
_PLACEHOLDERS = "-.~*?X"  # gaps, stops and unknown residues, which tell nothing of the alphabet
_BASES, _BASE_SHARE = "ACGTUNacgtun", 0.9  # the rest may be ambiguity codes
_AS_DNA = {"U": "T", "u": "t"}


class Symbols(Encoder):
    """Letters, tokens or event names as vectors, with the vocabulary fixed at `fit`.

    An input is a string of letters, a list of tokens, or an array (T, m). In arrays, the columns
    that hold strings are symbols and the others are numbers, which are standardised; if no column
    holds strings, all are symbols. Each column gets an equal share of a step's squared length.

    A vocabulary of up to `width` symbols is one-hot. In a larger one, the most frequent
    `width // 2` are one-hot, and each of the others has a nearly orthogonal code of signs, hashed
    from its name. Amino acids are coded by BLOSUM62, hydropathy and charge. Among nucleotides, U
    is read as T. A symbol that `fit` did not see is all zeros, with a warning, and so is a missing
    one (None, NaN, `pd.NA` or ""), without.

    Args:
        width: the most channels that one column of symbols takes.
        alphabet: "protein" for amino acids in capitals, "nucleotide" for DNA or RNA, or None for
            unrelated symbols. "auto" leaves gaps aside. It takes symbols as protein if 97% are
            amino acids, of 15 common kinds, and as nucleotides if 90% are bases and few sequences
            hold both U and T.

    Attributes:
        vocabularies_: for each column, its symbols from the most frequent down; None for numbers.
        alphabets_: for each column, "protein", "nucleotide" or None.

    Examples:
        >>> encoder = Symbols().fit(["GATTACA", "CAT"])
        >>> encoder.vocabularies_
        [['A', 'T', 'C', 'G']]
        >>> encoder.transform(["TAG"])[0]
        array([[0., 2., 0., 0.],
               [2., 0., 0., 0.],
               [0., 0., 0., 2.]], dtype=float32)
    """

    standardize = False  # that would magnify the rarest symbols
    state = ("vocabularies_", "alphabets_", "means_", "deviations_", "channel_names_")

    def __init__(self, *, width: int = 128, alphabet: str | None = "auto") -> None:
        self.width, self.alphabet = width, alphabet

    @property
    def has_changes(self) -> bool:
        return None in self.vocabularies_

    def preferred_views(self, x: Ragged) -> tuple[str, ...]:
        if np.mean(x.lengths == np.median(x.lengths)) >= _ONE_LENGTH:
            anywhere = () if _is_aligned(x) else ("match", "mean")
            return ("level", "dilated", "position", *anywhere)
        motifs = () if self.alphabets_ == ["protein"] else ("match",)  # it did not help peptides
        return ("level", "shape", "patch", "dilated", *motifs, "mean")

    def _fit(self, inputs: Inputs) -> None:
        check_count("width", self.width, least=16)
        check_choice("alphabet", self.alphabet, ("auto", "protein", "nucleotide", None))
        columns, lengths = _columns(inputs)
        textual = [any(isinstance(value, str) for value in column) for column in columns]
        fitted = [
            self._fit_symbols(column, lengths)
            if text or not any(textual)
            else _fit_numbers(column, j)
            for j, (column, text) in enumerate(zip(columns, textual, strict=True))
        ]
        self.vocabularies_, self.alphabets_, self.means_, self.deviations_ = (
            list(part) for part in zip(*fitted, strict=True)
        )
        self.channel_names_ = inputs.channels and list(inputs.channels)

    def _fit_symbols(self, column: np.ndarray, lengths: list[int]) -> tuple[Any, ...]:
        names = _names(column)
        alphabet = _alphabet(names, lengths) if self.alphabet == "auto" else self.alphabet
        uses = Counter(_spelled(names, alphabet))
        del uses[""]
        vocabulary = sorted(uses, key=lambda name: (-uses[name], name))
        if alphabet == "protein":
            if not uses.keys() & set(amino_acids.LETTERS):
                raise ValueError(f"no symbol is an amino acid in capitals: {listing(vocabulary)}")
            vocabulary += [letter for letter in amino_acids.LETTERS if letter not in uses]
        return vocabulary, alphabet, 0.0, 1.0

    def _transform(self, inputs: Inputs) -> list[np.ndarray]:
        columns, lengths = self._matched_columns(inputs)
        widths = [self._width(j) for j in range(len(columns))]
        what = f"{len(columns[0]):,} steps of {sum(widths):,} channels"
        require_memory(8 * len(columns[0]) * sum(widths), what, "Lower the encoder's width.")
        # The network divides by the root of the number of channels, so a step's mean square is 1.
        gain = math.sqrt(sum(widths) / len(columns))
        blocks = []
        for j, column in enumerate(columns):
            if self.vocabularies_[j] is None:
                block = (_numbers(column, j)[:, None] - self.means_[j]) / self.deviations_[j]
                blocks.append((gain * block).astype(np.float32))
            else:
                blocks.append(self._coded(_spelled(_names(column), self.alphabets_[j]), j, gain))
        steps = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        return np.split(steps, np.cumsum(lengths)[:-1])

    def _spans(self, inputs: Inputs) -> list[Spans]:
        columns, lengths = self._matched_columns(inputs)
        symbolic = [_names(c) for c, v in zip(columns, self.vocabularies_, strict=True) if v]
        names = [" ".join(step) for step in zip(*symbolic, strict=True)]
        spans = []
        for item, length, end in zip(inputs.items, lengths, np.cumsum(lengths), strict=True):
            unit, start = "letter" if isinstance(item, str) else "event", np.arange(length)
            spans.append(Spans(unit, start, start + 1, names[end - length : end]))
        return spans

    def _matched_columns(self, inputs: Inputs) -> tuple[list[np.ndarray], list[int]]:
        columns, lengths = _columns(inputs)
        fitted = len(self.vocabularies_)
        if fitted > 1 and inputs.channels and self.channel_names_:
            columns = [columns[j] for j in channel_order(inputs.channels, self.channel_names_)]
        if len(columns) != fitted:
            raise ValueError(f"expected {count(fitted, 'column')} a step, and got {len(columns)}")
        return columns, lengths

    def _width(self, j: int) -> int:
        if self.alphabets_[j] == "protein":
            return amino_acids.WIDTH
        return min(len(self.vocabularies_[j] or ()), self.width) or 1

    def _coded(self, names: list[str], j: int, gain: float) -> np.ndarray:
        """(steps, width). Only the symbols that occur get a row in the table of codes."""
        vocabulary, width, uses = self.vocabularies_[j], self._width(j), Counter(names)
        ranks = {name: rank for rank, name in enumerate(vocabulary)}
        one_hot = width if len(vocabulary) <= width else width // 2
        table = np.zeros((len(uses), width), np.float32)
        related = dict(zip(amino_acids.LETTERS, amino_acids.codes(), strict=True))
        for code, name in zip(table, uses, strict=True):
            if self.alphabets_[j] == "protein":
                code[:] = related.get(name, 0)
            elif ranks.get(name, one_hot) < one_hot:
                code[ranks[name]] = 1
            elif name in ranks:
                code[one_hot:] = _signs(name, width - one_hot)
        if unseen := [name for name, _ in uses.most_common() if name and name not in ranks]:
            warnings.warn(
                f"{sum(uses[name] for name in unseen):,} of {count(len(names), 'symbol')} were not "
                f"seen in training, and count as blanks: {listing(unseen, 5)}",
                stacklevel=4,
            )
        rows = {name: row for row, name in enumerate(uses)}
        return (table * gain)[np.fromiter(map(rows.__getitem__, names), np.int64, len(names))]


def _columns(inputs: Inputs) -> tuple[list[np.ndarray], list[int]]:
    """Each column's values over all the steps, as objects (S,); and the lengths."""
    inputs.refuse_audio("symbols")
    tables = []
    for number, item in enumerate(inputs.items):
        item = item.decode("latin-1") if isinstance(item, bytes) else item
        table = np.asarray(list(item) if isinstance(item, str) else item, dtype=object)
        if table.ndim not in (1, 2):
            raise ValueError(
                f"{inputs.name(number)} is no string, list of tokens or array (T, m): {quote(item)}"
            )
        if not table.size:
            raise ValueError(f"{inputs.name(number)} is empty")
        tables.append(table.reshape(len(table), -1))
        if tables[-1].shape[1] != tables[0].shape[1]:
            raise ValueError(
                f"the columns differ: {inputs.name(0)} has shape {tables[0].shape} and "
                f"{inputs.name(number)} has {tables[-1].shape}"
            )
    cells = np.concatenate(tables)
    cells[pd.isna(cells)] = None
    return list(cells.T), [len(table) for table in tables]


def _names(column: np.ndarray) -> list[str]:
    return [value if type(value) is str else _name(value) for value in column]


def _name(value: Any) -> str:
    """The same for 3, 3.0 and "3", since a table may give a code in any of these forms."""
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        return str(int(number) if number.is_integer() else number)
    return "" if value is None else str(value)


def _numbers(column: np.ndarray, j: int) -> np.ndarray:
    try:
        return column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"column {j} (counting from 0) must hold numbers: {error}") from None


def _fit_numbers(column: np.ndarray, j: int) -> tuple[Any, ...]:
    values = _numbers(column, j)
    values = values[np.isfinite(values)]
    if not len(values):
        return None, None, 0.0, 1.0
    return None, None, float(values.mean()), float(values.std()) if np.ptp(values) else 1.0


def _is_aligned(x: Ragged) -> bool:
    """Whether symbols depend on their place, as in windows around a site and unlike random ones."""
    length = int(np.median(x.lengths))
    rows = np.flatnonzero(x.lengths == length)
    steps = x[rows].values.numpy().reshape(len(rows), length, -1)
    between = steps.mean(axis=0).var(axis=0).sum()
    return len(rows) * between > _ALIGNED * steps.var(axis=(0, 1)).sum()


def _alphabet(names: list[str], lengths: list[int]) -> str | None:
    """The alphabet of a column's symbols, which are those of sequences of these lengths."""
    uses = Counter(names)
    total = uses.total() - sum(uses[name] for name in ("", *_PLACEHOLDERS)) or 1
    shares = np.array([uses[letter] for letter in amino_acids.LETTERS]) / total
    if shares.sum() >= _PROTEIN_SHARE and (shares > 0.005).sum() >= _PROTEIN_LETTERS:
        return "protein"
    kinds = {base.upper() for base in _BASES if uses[base]}
    if sum(uses[base] for base in _BASES) < _BASE_SHARE * total or not kinds & set("ACG"):
        return None
    # Symbols that occur side by side are not two spellings of one base.
    spellings = (
        set(names[end - n : end]) for n, end in zip(lengths, accumulate(lengths), strict=True)
    )
    mixed = sum(bool(own & {"U", "u"} and own & {"T", "t"}) for own in spellings)
    return "nucleotide" if mixed <= len(lengths) / 10 else None


def _spelled(names: list[str], alphabet: str | None) -> list[str]:
    return [_AS_DNA.get(name, name) for name in names] if alphabet == "nucleotide" else names


def _signs(name: str, size: int) -> np.ndarray:
    """A unit vector of signs that depends on the name alone."""
    digest = hashlib.shake_128(name.encode(errors="surrogatepass")).digest(size)
    return np.where(np.frombuffer(digest, np.uint8) & 1, 1, -1) / math.sqrt(size)
