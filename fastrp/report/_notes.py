"""What limits a report's findings, in words."""

from fastrp._core.numerics.splits import UNITS_PER_HELD
from fastrp.report._findings import Findings
from fastrp.report._recommendation import ERRORS, independent_units, sample_size_text


def notes_on(report: Findings) -> list[str]:
    """Return the notes on the sample and the labels."""
    n, n_rows, paired, notes = report.shape[0], report.n_rows, report.n_paired_rows, []
    if n_rows < n:
        notes.append(f"Subsampled: {n_rows:,} of the {n:,} rows were used.")
    if paired < n:
        notes.append(f"Distortion and secant width cover all pairs of {paired:,} sampled rows.")
    if report.metric == "cosine":
        notes.append("This part was measured on rows scaled to length 1.")
    elif report.metric != "euclidean":
        notes.append("Only recall and 1-NN use the metric; the distortion is Euclidean.")
    guessing = report.guessing_error
    if guessing is None:
        return notes
    if independent_units(report) * report.tolerance < UNITS_PER_HELD:  # one mistake exceeds it
        notes.append(
            f"With {sample_size_text(report)}, another sample could give quite different error "
            "rates; the error bars cover only the projections and the splits."
        )
    for name, label in ERRORS.items():
        if report.uncompressed[name].value > guessing - report.tolerance:
            notes.append(
                f"Even uncompressed, {label} is hardly better than naming the commonest class "
                f"({guessing:.1%} error), so it has little to lose."
            )
    return notes
