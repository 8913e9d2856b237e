"""A study as text."""

from collections.abc import Iterator, Mapping
from typing import Any

from validation.plots import TRAINING_ERRORS, interval
from validation.report import Report


def describe_study(result: Mapping[str, Any]) -> str:
    """Each part's main figures, and the verdict on the last line."""
    sections = [f"The recursion, {Report.from_dict(result['certificate'])}"]
    for form, check in result["fitted"].items():
        sections.append(f"The fitted kernel ({form}), {check['verdict']}: {check['reason']}")
    for name, (title, lines) in _SECTIONS.items():
        if name in result["skipped"]:
            sections.append(f"{title}: skipped, as {result['skipped'][name]}")
        else:
            sections.append(title + "\n  ".join(lines(result[name])))
    return "\n\n".join([*sections, f"Verdict: {result['verdict']}"])


def _steps(steps: Mapping[str, Any]) -> Iterator[str]:
    yield f", {steps['verdict']}"
    yield _excess(steps)
    if first := steps["first_mismatch"]:
        t, u = first["steps"]
        name = first["quantity"].capitalize()
        yield f"the first mismatch is in {name}, layer {first['layer']}, at steps {t} and {u}"


def _convergence(convergence: Mapping[str, Any]) -> Iterator[str]:
    yield f" of one network ({convergence['seeds']} seeds; theory gives a slope of -0.5)"
    yield _row("width", convergence["widths"], ",")
    curves = {"error": convergence["error"], "once normalised": convergence["normalized_error"]}
    if convergence["already_normalized"]:
        del curves["once normalised"]
    for name, error in curves.items():
        yield f"{_row(name, error['value'], '.3f')}   slope {interval(error['slope'])}"


def _width_needed(curves: list[Mapping[str, Any]]) -> Iterator[str]:
    yield f" for one network to be within {curves[0]['target_error']:.0%}"
    yield _row("steps", curves[0]["lengths"], ",")
    for curve in curves:
        rounded = [width and float(f"{width:.2g}") for width in curve["width"]["value"]]
        yield _row(f"sigma_w={curve['sigma_w']:.3g}", rounded, ",.0f")


def _training(training: Mapping[str, Any]) -> Iterator[str]:
    yield f" against the closed form ({training['steps']} steps, {training['seeds']} seeds)"
    yield _row("width", training["widths"], ",")
    for key, name in TRAINING_ERRORS.items():
        error = training[key]
        yield f"{_row(name, error['value'], '.3f')}   slope {interval(error['slope'])}"
    if any(training["diverged"]):
        yield _row("runs that diverged", training["diverged"], ",")


def _step_training(check: Mapping[str, Any]) -> Iterator[str]:
    yield f", {check['verdict']}"
    yield "the networks diverged" if check["largest_excess"] is None else _excess(check)


def _excess(check: Mapping[str, Any]) -> str:
    return (
        f"largest excess {check['largest_excess']:.1f} standard errors; "
        f"pass below {check['pass_below']:.1f}, fail above {check['fail_above']:.1f}"
    )


def _row(name: str, values: list[float | None], form: str) -> str:
    cells = ("-" if value is None else format(value, form) for value in values)
    return f"{name:<20}" + "".join(f" {cell:>7}" for cell in cells)


_SECTIONS: dict[str, tuple[str, Any]] = {
    "steps": ("Sigma and Pi step by step", _steps),
    "convergence": ("Convergence", _convergence),
    "width_needed": ("Width needed", _width_needed),
    "training": ("Training", _training),
    "step_training": ("Training with a target at each step", _step_training),
}
