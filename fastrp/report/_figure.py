"""Draws a report with matplotlib."""

from typing import Any

import numpy as np

from fastrp._core.messages import quoted
from fastrp.report import _advice, _content
from fastrp.report._findings import Findings

try:
    from matplotlib import pyplot, ticker
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ImportError("Plots need matplotlib; run: python -m pip install matplotlib") from error

__all__ = ["Figure", "draw"]

_KIND_COLORS = {"gaussian": "C0", "sign": "C9", "sparse": "C7", "sjlt": "C5", "srht": "C4"}
_METHOD_COLORS = {"pca": "C3", "first_columns": "C1", **_KIND_COLORS}


def draw(report: Findings, axes: Any = None) -> Figure:
    """Draw each panel on its axes, or on those of a new figure."""
    panels = [_distances, _neighbors, _spectrum]
    if report.margins is not None:
        panels = [_errors, _distances, _neighbors, _spectrum, _margins, _flips]
    elif report.uncompressed:
        panels = [_errors, _neighbors, _spectrum]
    if axes is None:
        rows = len(panels) // 3
        figure, axes = pyplot.subplots(
            rows, 3, figsize=(12, 0.4 + 3.2 * rows), layout="constrained"
        )
        figure.suptitle(_content.title(report), fontweight="bold", parse_math=False)
    flat = np.ravel(np.asarray(axes, dtype=object))
    if not all(isinstance(ax, Axes) for ax in flat):
        raise TypeError(
            f"axes must hold matplotlib axes, as pyplot.subplots gives, not {quoted(axes)}."
        )
    if len(flat) != len(panels):
        raise ValueError(f"axes holds {len(flat)} axes, but this report needs {len(panels)}.")
    for panel, ax in zip(panels, flat, strict=True):
        panel(report, ax)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
        if ax.get_legend_handles_labels()[0]:
            places = {_errors: "upper center", _neighbors: "best", _margins: "best"}
            ax.legend(loc=places.get(panel, "lower left"), fontsize="small", frameon=False)
    return flat[0].figure


def _curve(report: Findings, ax: Axes, name: str, label: str | None, color: str = "C0") -> None:
    means, errors = np.transpose([(each.value, each.stderr) for each in report.curves[name]])
    ax.plot(report.k, means, "o-", ms=4, color=color, label=label)
    ax.fill_between(report.k, means - 2 * errors, means + 2 * errors, fc=color, alpha=0.2)


def _bound(report: Findings, ax: Axes, name: str) -> None:
    if name in report.bounds:
        label = "exact mean" if (name, report.n_classes) == ("flip_rate", 2) else "upper bound"
        ax.plot(report.k, report.bounds[name], "--", color="C0", lw=1, label=label)


def _against_k(
    report: Findings, ax: Axes, title: str, ylabel: str, top: float | None = None
) -> None:
    ax.set_xscale("log", base=2)
    ax.set(title=title, xlabel="target dimension k", ylabel=ylabel, ylim=(0, top))
    ax.xaxis.set_major_locator(ticker.FixedLocator(report.k, nbins=10))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:.0f}"))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.minorticks_off()


def _mark_recommended_k(report: Findings, ax: Axes, name: str) -> None:
    k = _advice.recommended_k(report)
    if k is None:
        return
    ax.axvline(k, color="C2", lw=13, alpha=0.2, zorder=0)
    curve_is_low = report.curves[name][report.k.index(k)].value < ax.get_ylim()[1] / 2
    height, side = (0.98, "top") if curve_is_low else (0.02, "bottom")
    style: dict[str, Any] = {"va": side, "ha": "center", "rotation": 90, "color": "C2", "size": 9}
    ax.text(k, height, f"k for {report.kind}", transform=ax.get_xaxis_transform(), **style)


def _errors(report: Findings, ax: Axes) -> None:
    for name, label, color in ("linear_error", "linear model", "C0"), ("nn_error", "1-NN", "C1"):
        _curve(report, ax, name, label, color)
        dashes = 3 * (name == "nn_error"), (2, 4)  # offset, so that equal lines both show
        ax.axhline(report.uncompressed[name].value, color=color, ls=dashes)
    ax.plot([], [], color="gray", ls=(0, (2, 4)), label="uncompressed")
    _against_k(report, ax, f"Learning after {report.kind} projection", "hold-out error")
    _mark_recommended_k(report, ax, "linear_error")


def _distances(report: Findings, ax: Axes) -> None:
    _curve(report, ax, "distortion", "measured")
    _bound(report, ax, "distortion")
    if not report.uncompressed and report.recall is None:
        ax.axhline(report.tolerance, color="gray", ls=":", label="tolerance")
    top = max(1, 1.1 * report.curves["distortion"][-1].value)
    title = f"Distances after {report.kind} projection"
    _against_k(report, ax, title, "worst change of a distance", top)
    _mark_recommended_k(report, ax, "distortion")


def _neighbors(report: Findings, ax: Axes) -> None:
    advice = _advice.advice(report)
    if report.recalls is None or advice is None:
        _curve(report, ax, "recall", None)
        _against_k(report, ax, "Nearest neighbours", "true neighbours still found", 1)
        _mark_recommended_k(report, ax, "recall")
        return
    for method, recalls in report.recalls.items():
        label, color = _advice.name(method), _METHOD_COLORS[method]
        width = 1 if method in _KIND_COLORS else 2  # the kinds' lines mostly coincide
        ax.plot(report.k, np.array(recalls, float), ".-", ms=4, color=color, lw=width, label=label)
    if (target := _advice.recall_target(report)) is not None:
        ax.axhline(target, color="gray", ls=":", label="target")
    if advice.method in report.recalls:
        label = "advice, among all rows"
        ax.plot(advice.k, advice.recall, "*", ms=13, color="C2", clip_on=False, label=label)
    title = f"Neighbours among {report.n_searched:,} rows"
    _against_k(report, ax, title, "true neighbours still found", 1.02)


def _flips(report: Findings, ax: Axes) -> None:
    _curve(report, ax, "flip_rate", "measured")
    _bound(report, ax, "flip_rate")
    _against_k(report, ax, "Flips: projecting without refitting", "linear predictions that change")
    _mark_recommended_k(report, ax, "flip_rate")


def _spectrum(report: Findings, ax: Axes) -> None:
    ax.semilogx(1 + np.arange(len(report.spectrum)), np.cumsum(report.spectrum))
    ax.set(title="Spectrum", xlabel="principal axes", ylabel="variance held", ylim=(0, 1.02))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:.0f}"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))


def _margins(report: Findings, ax: Axes) -> None:
    margins = np.asarray(report.margins)
    step = (np.ptp(margins) if np.ptp(margins) > 1e-9 else 1) / 40  # equal but for rounding
    edges = step * np.arange(margins.min() // step - 1, margins.max() / step + 2)  # 0 is an edge
    sides = [margins[margins > 0], margins[margins <= 0]]
    weights = [np.full(len(side), 1 / len(margins)) for side in sides]
    style: dict[str, Any] = {"stacked": True, "color": ["C0", "C3"], "label": ["right", "wrong"]}
    ax.hist(sides, edges.tolist(), weights=weights, **style)
    ax.set(title="Margins of the linear model", xlabel="normalised margin", ylabel="held-out rows")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(6))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
