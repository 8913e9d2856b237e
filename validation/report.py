"""The result of `certify`: a verdict and its evidence."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from validation.crops import Crop


@dataclass(frozen=True)
class Comparison:
    """One entry of the Gram matrix of the crops, from the kernel and from the networks.

    For a "diagonal" the last three fields are relative (of the logarithm). For a "cosine",
    K(x, y) / sqrt(K(x, x) K(y, y)), they are absolute.
    """

    quantity: str
    row: int
    column: int
    kernel: float
    networks: float  # extrapolated to infinite width
    difference: float
    standard_error: float
    allowance: float  # for rounding, and for the bias that extrapolation leaves

    @property
    def excess(self) -> float:
        """The standard errors by which the difference exceeds the allowance."""
        return max(0.0, abs(self.difference) - self.allowance) / max(self.standard_error, 1e-6)


@dataclass(frozen=True)
class Recomputation:
    """A fitted kernel against a plain computation of it. `reason` says what was found."""

    verdict: str
    reason: str
    lengths: tuple[int, ...]  # of the sequences that were computed again
    matrix_error: float | None = None  # the largest difference, if it passed
    standardisation: bool = False  # whether that was measured again on the training sequences


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """`verdict` is "pass", "fail" or "inconclusive", and `reason` says why in one sentence.

    Attributes:
        comparisons: each entry of the kernel beside the networks' mean and its standard error.
        further: in an estimator's certificate, the reports on the networks of its other views.
        recomputation: there, how the whole fitted kernel compares with a plain computation.
        matrix_error: there, the largest difference between those two.
        approximation_error: there, the root mean square error of any features.

    Examples:
        >>> from validation import certify
        >>> report = certify(RNTK(), make_ode_sequences(4, random_state=0)[0])
        >>> report.verdict, Report.from_dict(report.to_dict()) == report
        ('pass', True)
    """

    verdict: str
    reason: str
    settings: dict[str, Any]  # what the kernel claims to compute
    dtype: str  # of the input that the kernel was called on
    device: str
    seed: int
    crops: tuple[Crop, ...] = ()
    widths: tuple[int, ...] = ()
    networks: int = 0  # at each width
    pass_below: float = 0.0  # every comparison's excess, in standard errors
    fail_above: float = 0.0  # any comparison's
    comparisons: tuple[Comparison, ...] = ()
    # An estimator's certificate also has these.
    further: tuple["Report", ...] = ()  # on the networks of other views; none has a worse verdict
    recomputation: Recomputation | None = None  # None in the certificates of earlier releases
    matrix_error: float | None = None
    approximation_error: float | None = None  # of its features, against the exact kernel

    def summary(self) -> str:
        """The verdict and its reason, on one line."""
        return f"{self.verdict}: {self.reason}"

    def to_dict(self) -> dict[str, Any]:
        """Dicts, lists, strings and finite numbers only."""
        data: dict[str, Any] = asdict(self)
        data |= {"further": [each.to_dict() for each in self.further] or None}
        if self.recomputation:
            data["recomputation"]["lengths"] = list(self.recomputation.lengths)
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in data.items()
            if value is not None  # only an estimator's certificate has the last four
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Report":
        """The inverse of `to_dict`. Keys that a later release added are ignored."""
        try:
            tuples = {
                "crops": tuple(_build(Crop, crop) for crop in data["crops"]),
                "comparisons": tuple(_build(Comparison, entry) for entry in data["comparisons"]),
                "widths": tuple(data["widths"]),
                "further": tuple(map(cls.from_dict, data.get("further", ()))),
            }
            if again := data.get("recomputation"):
                again = _build(Recomputation, {**again, "lengths": tuple(again["lengths"])})
                data = {**data, "recomputation": again}
            return _build(cls, {**data, **tuples})
        except (KeyError, TypeError) as error:
            raise ValueError(f"not a report of validation.certify: {error!r}") from error

    def __repr__(self) -> str:
        return f"<Report {self.summary()}>"

    def __str__(self) -> str:
        settings = ", ".join(
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.settings.items()
        )
        lines = [self.summary(), f"  kernel    {settings}"]
        steps = ", ".join(str(crop.length) for crop in self.crops)
        lines.append(
            f"  input     crops of {steps} steps, {self.dtype} on {self.device}, seed {self.seed}"
        )
        lines += [f"  also      {each.summary()}" for each in self.further]
        if self.recomputation:
            lines.append(f"  fitted    {self.recomputation.verdict}: {self.recomputation.reason}")
        elif self.matrix_error is not None:
            lines.append(
                f"  matrix    within {self.matrix_error:.1e} of the one built from its views"
            )
        if self.approximation_error is not None:
            lines.append(
                f"  features  off the exact kernel by {self.approximation_error:.2g} (rms)"
            )
        if self.comparisons:
            widths = " and ".join(map(str, self.widths))
            lines += [
                f"  networks  {self.networks:,} at each of widths {widths}, extrapolated",
                f"  rule      pass below an excess of {self.pass_below:.1f} standard errors, "
                f"fail above {self.fail_above:.1f}",
                "",
                *self._table(),
            ]
        return "\n".join(lines)

    def _table(self) -> list[str]:
        """The three worst entries of each quantity."""
        layout = "  {:<16}{:>11}{:>11}{:>12}{:>12}{:>11}{:>8}".format
        header = ("worst entries", "kernel", "networks", "difference", "std. error", "allowance")
        rows = [layout(*header, "excess")]
        ranked = sorted(self.comparisons, key=lambda c: (-c.excess, -abs(c.difference)))
        for quantity, form in (("diagonal", ".2%"), ("cosine", ".4f")):
            for c in [c for c in ranked if c.quantity == quantity][:3]:
                values = (f"{c.kernel:.4g}", f"{c.networks:.4g}", f"{c.difference:+{form}}")
                margins = (f"{c.standard_error:{form}}", f"{c.allowance:{form}}")
                name = f"{quantity} {c.row},{c.column}"
                rows.append(layout(name, *values, *margins, f"{c.excess:.1f}"))
        return rows


def _build(cls: Any, data: Mapping[str, Any]) -> Any:
    return cls(**{field.name: data[field.name] for field in fields(cls) if field.name in data})
