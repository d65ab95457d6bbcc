"""Which of the options to take, and why."""

from fastrp._core.seeds import KINDS
from fastrp.report._compact import COMPACT_METHODS
from fastrp.report._findings import Findings
from fastrp.report._options import Option
from fastrp.report._recall import neighbor_count
from fastrp.report._recommendation import (
    least_safe_k,
    reason_for_k,
    tolerance_text,
    why_labels_fail,
)

WORTHWHILE = 0.75  # the most of the data's memory that a reduction may take and still be advised
_DEFAULT_RECALL = 0.9
_NAMES = {
    "pca": "PCA",
    "first_columns": "first columns",
    "sign_bits": "sign bits",
    "none": "no reduction",
}


def labels_decide(report: Findings) -> bool:
    """Say whether there are labels, and a model that has something to lose on them."""
    return bool(report.uncompressed) and not why_labels_fail(report)


def recall_target(report: Findings) -> float | None:
    """Return the recall that an option must reach, if any."""
    if report.recall is None and not labels_decide(report):
        return _DEFAULT_RECALL
    return report.recall


def advice(report: Findings) -> Option | None:
    """Return the option with the fewest bytes, if that saves enough."""
    options = report.options
    if options is None:
        return None
    unreduced = options["none"]
    assert unreduced is not None
    found = [each for each in options.values() if each]
    saving = [each for each in found if each.memory <= WORTHWHILE * unreduced.memory]
    return min(saving, key=_rank, default=unreduced)


def _rank(option: Option) -> tuple[int, int]:
    return option.memory, option.fit_operations + option.transform_operations


def name(method: str) -> str:
    """Return a method's name in a table or legend."""
    return _NAMES.get(method, method)


def headline(option: Option) -> str:
    """Return the advice in a few words."""
    words = {
        "none": "do not reduce this data",
        "pca": f"use PCA with k = {option.k}",
        "first_columns": f"keep the first {option.k} columns",
        "sign_bits": f"search {option.k} sign bits a row, and rerank",
        "int8": "round it to int8",
        "float16": "round it to float16",
    }
    return words.get(option.method, f'use a "{option.method}" projection with k = {option.k}')


def _target(report: Findings) -> str:
    recall, parts = recall_target(report), []
    if recall is not None:
        # A stored report without `n_units` measured its options among the searched rows.
        n = report.shape[0] if report.n_units else report.n_searched
        parts.append(f"keep {100 * recall:g}% of {neighbors(n)}")
    if labels_decide(report):
        parts.append(f"raise neither model's error by more than {tolerance_text(report)}")
    return " and ".join(parts)


def neighbors(n: int) -> str:
    """Say which neighbours recall counts among n rows."""
    count = neighbor_count(n)
    nearest = "the nearest neighbours" if count == 1 else f"a row's {count} nearest"
    return f"{nearest} among {n:,} rows"


def reason_for_advice(report: Findings) -> str:
    """State the target, what the advice costs, and how the other methods fare."""
    options = report.options
    chosen, unreduced = advice(report), options and options["none"]
    assert options and chosen and unreduced
    ignored = report.uncompressed and not labels_decide(report)
    sentences = ["The labels leave nothing to lose, so they do not count."] if ignored else []
    sentences.append(f"The target is to {_target(report)}.")
    if report.n_units and report.n_units < report.n_rows:
        sentences.append(
            "Equal rows, and any group, were held out together, which leaves "
            f"{report.n_units:,} independent units in {report.n_rows:,} rows; the figures are for "
            "a new unit, so split the same way when you validate."
        )
    if chosen is unreduced:
        return " ".join([*sentences, _why_no_reduction(report, options, unreduced)])
    sentences += [
        f"This takes {byte_size(chosen.memory)} in place of {byte_size(unreduced.memory)}.",
        *["Reranking needs the rows too, but they may stay on disk."]
        * (chosen.method == "sign_bits"),
        _work(chosen, unreduced),
        _rivals(report, options, chosen),
    ]
    return " ".join(sentences)


def _why_no_reduction(
    report: Findings, options: dict[str, Option | None], unreduced: Option
) -> str:
    form = " as a sparse matrix" * (unreduced.search_operations < report.shape[0] * report.shape[1])
    held = f"The data takes {byte_size(unreduced.memory)}{form}"
    others = [each for each in options.values() if each and each is not unreduced]
    if not others:
        return (
            f"No method does so at any k tried, up to {report.k[-1]}; relax the target, or pass "
            f"other k. {held}."
        )
    nearest = min(others, key=lambda each: each.memory)
    return (
        f"{held}. The smallest reduction that meets the target, {name(nearest.method)} at k = "
        f"{nearest.k}, takes {byte_size(nearest.memory)}, so it does not save "
        f"{1 - WORTHWHILE:.0%}."
    )


def _work(chosen: Option, unreduced: Option) -> str:
    total = chosen.fit_operations + chosen.transform_operations
    first = f"takes about {operations(total)} operations" if total else "takes no arithmetic"
    return (
        f"Reducing the data {first}, and comparing a query with every row then takes "
        f"{operations(chosen.search_operations)} in place of "
        f"{operations(unreduced.search_operations)}."
    )


def _rivals(report: Findings, options: dict[str, Option | None], chosen: Option) -> str:
    if chosen.method in COMPACT_METHODS:
        others = [
            each
            for each in options.values()
            if each and each.method not in ("none", *COMPACT_METHODS)
        ]
        if not others:
            return "No method that drops columns meets the target."
        best = min(others, key=_rank)
        return f"To drop columns instead, {headline(best)}, which takes {byte_size(best.memory)}."
    if chosen.method not in KINDS:
        ks = [each.k for each in map(options.get, KINDS) if each]
        if chosen.k in ks:
            return "A random projection meets the target at the same k, but takes more work."
        found = f"needs k = {min(ks)}" if ks else f"misses the target even at k = {report.k[-1]}"
        subject = "PCA" if chosen.method == "pca" else "Dropping columns"
        return f"{subject} is a better choice than random projection, which {found}."
    pca = options["pca"]
    if pca is None:
        return "PCA does not meet the target."
    return f"PCA needs k = {pca.k}, and with its axes takes {byte_size(pca.memory)}."


def recommended_k(report: Findings) -> int | None:
    """Return the k for the kind that the user named: by recall if one was given."""
    if report.recall is None or report.options is None:
        return least_safe_k(report)
    option = report.options[report.kind]
    return None if option is None else option.k


def reason_for_recommended_k(report: Findings) -> str:
    """Say why `recommended_k` is what it is."""
    if report.recall is None or report.options is None:
        return reason_for_k(report)
    option = report.options[report.kind]
    if option is None:
        return f"The target is to {_target(report)}. No k tried meets it, up to {report.k[-1]}."
    return (
        f"The target is to {_target(report)}. The least k that meets it is {option.k}, where the "
        f"recall is {option.recall:.1%}."
    )


def byte_size(size: int) -> str:
    """Return a number of bytes in a unit that suits it."""
    return _scaled(size, [" B", " kB", " MB", " GB", " TB"])


def operations(count: int) -> str:
    """Return a large count in words."""
    return _scaled(count, ["", " thousand", " million", " billion", " trillion"])


def _scaled(value: int, units: list[str]) -> str:
    rounded = round(value, 2 - len(str(value)))  # to two digits
    power = min((len(str(rounded)) - 1) // 3, len(units) - 1)
    return f"{rounded / 1000**power:,g}{units[power]}"
