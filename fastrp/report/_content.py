"""What a report shows, in order, whether as text or as HTML."""

from __future__ import annotations

import numpy as np

from fastrp.report import _advice
from fastrp.report._advice import byte_size, operations
from fastrp.report._findings import Findings
from fastrp.report._layout import Block, Code, Heading, Sentences, Table
from fastrp.report._options import Option
from fastrp.report._recommendation import independent_units, percent, sample_size_text

_FEW_UNITS = 200  # with fewer, one tested unit moves a rate by over two points
_HEADINGS = {
    "distortion": "worst distortion",
    "recall": "neighbour recall",
    "flip_rate": "flip rate",
    "linear_error": "linear error",
    "nn_error": "1-NN error",
}


def _subject(report: Findings) -> str:
    """Describe the data."""
    classes = f", {report.n_classes} classes" if report.n_classes else ""
    metric = f"; metric {report.metric}" if report.metric != "euclidean" else ""
    return f"{report.shape[0]:,} rows, {report.shape[1]:,} features{classes}{metric}"


def _recommendation(report: Findings) -> str:
    """State `recommended_k`."""
    return f"Recommended k: {_advice.recommended_k(report) or 'none'}"


def title(report: Findings) -> str:
    """Return the data and the advice in a line."""
    advice = _advice.advice(report)
    if advice is None:
        return f"{_subject(report)}; {report.kind} projection. {_recommendation(report)}"
    return f"Advice for {_subject(report)}: {_advice.headline(advice)}"


def blocks(report: Findings) -> list[Block]:
    """Return the advice and the comparison behind it, and then one kind in detail."""
    advice = _advice.advice(report)
    detail: list[Block] = [_curves(report), Sentences(_footnotes(report))]
    for_kind = Sentences([_recommendation(report), _advice.reason_for_recommended_k(report)])
    if advice is None:
        header = f"{_subject(report)}; {report.kind} projection"
        return [Sentences([header, *_facts(report)]), *detail, for_kind]
    return [
        Heading(title(report)),
        Code(advice.code),
        Sentences([_advice.reason_for_advice(report), *_caveats(report)]),
        Heading("The least k at which each method meets the target"),
        _options(report),
        Sentences([_costs_key(report)]),
        Heading(f"Recall: the percentage kept of {_advice.neighbors(report.n_searched)}"),
        _recalls(report),
        Heading(f'If you use a "{report.kind}" projection'),
        for_kind,
        Sentences(_facts(report)),
        *detail,
    ]


def _caveats(report: Findings) -> list[str]:
    """Say what limits the advice."""
    n, caveats = report.shape[0], []
    if report.n_rows < n and _advice.labels_decide(report):
        caveats.append(
            f"The errors are those of models fitted on a sample of {report.n_rows:,} rows."
        )
    if independent_units(report) < _FEW_UNITS:
        caveats.append(f"With {sample_size_text(report)}, another sample could get other advice.")
    return caveats


def _options(report: Findings) -> Table:
    assert report.options is not None
    rises = ["linear", "1-NN"] if _advice.labels_decide(report) else []
    head = ["method", "k", "recall", *rises, "memory", "to fit", "to reduce", "to search"]

    def cells(option: Option | None) -> list[str]:
        if option is None:
            return ["-", *[""] * (len(head) - 2)]
        changes = [each for each in (option.linear_rise, option.nn_rise) if each is not None]
        counts = option.fit_operations, option.transform_operations, option.search_operations
        return [
            str(option.k),
            f"{option.recall:.1%}",
            *(f"{100 * each:+.1f}" for each in changes[: len(rises)]),
            byte_size(option.memory),
            *map(operations, counts),
        ]

    return Table([head, *([_advice.name(m), *cells(each)] for m, each in report.options.items())])


def _costs_key(report: Findings) -> str:
    rises = "Linear and 1-NN are the rises in error, in points. " * _advice.labels_decide(report)
    return (
        f"A dash means that no k tried does. {rises}Sign bits are tried only for a target recall, "
        "and their k counts bits. Time is counted in "
        "operations, of which a core does some ten billion a second; a search is one query against "
        "every row."
    )


def _recalls(report: Findings) -> Table:
    assert report.recalls is not None
    rows = zip(report.k, *report.recalls.values(), strict=True)
    body = [[str(k), *("" if r is None else f"{100 * r:.1f}" for r in row)] for k, *row in rows]
    return Table([["k", *map(_advice.name, report.recalls)], *body])


def _facts(report: Findings) -> list[str]:
    reach = 1 + np.cumsum(report.spectrum).searchsorted(np.array([0.5, 0.9, 0.99]) - 1e-12)
    facts = [
        "Spectrum: {}, {} and {} axes hold 50%, 90% and 99% of the variance.".format(*reach),
        f"Secant width: {report.secant_width:.2f} ± {report.secant_width.stderr:.2f}.",
    ]
    if report.margins is not None:
        quartiles = np.quantile(report.margins, [0.25, 0.5, 0.75])
        facts.append("Normalised margins: quartiles {:.3f}, {:.3f}, {:.3f}.".format(*quartiles))
    return facts


def _curves(report: Findings) -> Table:
    names = [name for name in _HEADINGS if name in report.curves]

    def cell(name: str, at: int) -> str:
        if name not in report.bounds:
            return percent(report.curves[name][at])
        bound = report.bounds[name][at]
        shown = "-" if bound > 0.99 else f"{np.ceil(100 * bound):.0f}"
        return f"{percent(report.curves[name][at])} {f'[{shown}]':>4}"

    table = [["k", *(_HEADINGS[name] for name in names)]]
    table += [[str(k), *(cell(name, at) for name in names)] for at, k in enumerate(report.k)]
    if report.uncompressed:
        known = {name: percent(each) + " " * 5 for name, each in report.uncompressed.items()}
        table.append(["all", *(known.get(name, "") for name in names)])
    return Table(table)


def _footnotes(report: Findings) -> list[str]:
    trials = len(report.curves["recall"][0].samples)
    key = f"In percent: mean ± standard error over {trials} trials (? where they all agree)"
    lines = [key + " [upper bound; - if it says nothing]" * bool(report.bounds) + "."]
    if report.n_classes == 2 and "flip_rate" in report.bounds:
        lines.append("The flip rate's bound is its exact mean, about which the trials scatter.")
    return lines + report.notes
