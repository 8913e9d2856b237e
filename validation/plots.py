"""The figures of a study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TRAINING_ERRORS = {
    "drift": "kernel drift",
    "prediction_error": "held-out predictions",
    "loss_error": "loss curve",
}


def plot_study(result: Mapping[str, Any]) -> dict[str, Figure]:
    """The "steps", "convergence" and "training" figures, for the parts of `study` that ran."""
    figures = {}
    if result["steps"]:
        figures["steps"] = _steps(result["steps"])
    if result["convergence"]:
        figures["convergence"] = _convergence(result)
    if result["training"]:
        figures["training"] = _training(result["training"])
    return figures


def interval(slope: Mapping[str, Any]) -> str:
    if slope["low"] is None:
        return "undefined"
    return f"{slope['value']:.2f} ({slope['low']:.2f} to {slope['high']:.2f})"


def _grid(rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(columns * size[0], rows * size[1]), dpi=110, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _numbers(values: Any) -> np.ndarray:
    return np.array(values, dtype=np.float64)  # None becomes NaN


def _band(ax: Axes, x: Sequence[int], series: Mapping[str, Any], label: str) -> None:
    value, low, high = (_numbers(series[key]) for key in ("value", "low", "high"))
    ax.set_xscale("log", base=2)
    ax.set_xticks(x, [f"{tick:,}" for tick in x])
    if (value > 0).any():
        ax.set_yscale("log")
        (line,) = ax.plot(x, value, "o-", markersize=4, label=label)
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)


def _finish(ax: Axes, **labels: str) -> None:
    ax.set(**labels)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_yscale() == "log":  # Leave room for the legend above the curves.
        low, high = ax.get_ylim()
        ax.set_ylim(low, high * (high / low) ** 0.25)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small")


def _steps(steps: Mapping[str, Any]) -> Figure:
    layers = range(len(steps["sigma"]["kernel"]))
    rows = [(name, layer) for name in ("sigma", "pi") for layer in layers]
    figure, axes = _grid(len(rows), 3, (3.6, 3.0))
    figure.suptitle(f"Step by step, against {2 * steps['networks']:,} networks: {steps['verdict']}")
    for row, (name, layer) in zip(axes, rows, strict=True):
        kernel, networks, excess = (
            _numbers(steps[name][key][layer]) for key in ("kernel", "networks", "excess")
        )
        symbol = rf"$\{name.capitalize()}$" + (f", layer {layer + 1}" if len(layers) > 1 else "")
        shared = {"vmin": networks.min(), "vmax": networks.max()}
        errors = {"vmin": 0, "vmax": steps["fail_above"], "cmap": "Reds"}
        panels = [
            (f"{symbol}: kernel", kernel, shared),
            (f"{symbol}: networks", networks, shared),
            ("excess (darkest fails)", excess, errors),
        ]
        x, y = (np.arange(1, size + 1, dtype=np.int64) for size in kernel.shape)
        for ax, (title, values, colours) in zip(row, panels, strict=True):
            image = ax.imshow(values, aspect="auto", **colours)
            ax.set_xticks(y - 1, y)
            ax.set_yticks(x - 1, x)
            ax.set(title=title, xlabel="step of y", ylabel="step of x")
            figure.colorbar(image, ax=ax, label="standard errors" if colours is errors else "")
    return figure


def _convergence(result: Mapping[str, Any]) -> Figure:
    convergence, needed = result["convergence"], result["width_needed"] or []
    normalized = result["certificate"]["settings"]["normalize"]
    figure, (axes,) = _grid(1, 2 if needed else 1, (5.4, 4.0))
    widths, theory = convergence["widths"], "theory: slope -1/2"
    curves = {"normalised": convergence["normalized_error"]}
    if not normalized:
        curves = {"kernel": convergence["error"], **curves}
    for name, error in curves.items():
        label = f"{name}: slope {interval(error['slope'])}"
        if wide := error.get("wide_slope"):
            label += f"\nfrom width {wide['from_width']}: {interval(wide)}"
        _band(axes[0], widths, error, label)
        if error["value"][-1]:
            line = error["value"][-1] * np.sqrt(widths[-1] / _numbers(widths))
            axes[0].plot(widths, line, "k--", linewidth=1, label=theory)
            theory = ""
    title = f"One network against the kernel ({convergence['seeds']} seeds, 95%)"
    _finish(axes[0], title=title, xlabel="width", ylabel="relative error")
    for curve in needed:
        _band(axes[1], curve["lengths"], curve["width"], rf"$\sigma_w$ = {curve['sigma_w']:.3g}")
    if needed:
        title = f"Width at which one network is within {needed[0]['target_error']:.0%}"
        _finish(axes[1], title=title, xlabel="steps", ylabel="width")
    return figure


def _training(training: Mapping[str, Any]) -> Figure:
    from matplotlib import colormaps

    figure, ((curves, scatter, rates),) = _grid(1, 3, (4.3, 4.0))
    widths, losses, predictions = (training[key] for key in ("widths", "losses", "predictions"))
    limit = _numbers(predictions["kernel"])
    for i, width in enumerate(widths):
        colour = colormaps["viridis_r"](0.08 + 0.72 * i / (len(widths) - 1))
        style: dict[str, Any] = {"color": colour, "label": f"width {width:,}"}
        for run in _numbers(losses["networks"][i]):
            curves.plot(run.clip(max=10), linewidth=0.9, **style)
            style["label"] = None
        found = _numbers(predictions["networks"][i])
        style["label"] = f"width {width:,}"
        scatter.plot(np.tile(limit, len(found)), found.ravel(), ".", markersize=5, **style)
    curves.plot(losses["kernel"], "r--", linewidth=1.5, label="closed form")
    curves.set_ylim(0, 1.05)
    _finish(curves, title="Training loss", xlabel="gradient step", ylabel="share of the first")
    margin = 0.3 * max(np.ptp(limit), 0.1)
    ends = (limit.min() - margin, limit.max() + margin)
    scatter.plot(ends, ends, "r--", linewidth=1)
    scatter.set(xlim=ends, ylim=ends)
    _finish(scatter, title="Held-out predictions", xlabel="closed form", ylabel="trained network")
    for key, name in TRAINING_ERRORS.items():
        _band(rates, widths, training[key], f"{name}, slope {interval(training[key]['slope'])}")
    title = f"Distance from the limit ({training['seeds']} seeds, 95%)"
    _finish(rates, title=title, xlabel="width", ylabel="root mean square")
    return figure
