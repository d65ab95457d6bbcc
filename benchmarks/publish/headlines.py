"""The rows that a newcomer is shown, each described in words."""

from __future__ import annotations

from typing import NamedTuple

from benchmarks.harness.race import Row
from benchmarks.harness.record import Record


class Headline(NamedTuple):
    """A job, and the name and the start of the work by which its row is found."""

    job: str
    name: str
    work: str = ""
    is_in_readme: bool = False

    def find(self, records: dict[str, Record]) -> tuple[str, Row]:
        """Return the first machine that ran the job, and its race against the fastest rival."""
        for machine, record in records.items():
            for row in record.rows:
                if row.name == self.name and row.work.startswith(self.work):
                    return machine, row
        raise ValueError(f"The records lack row {self.name}, for '{self.job}'.")


HEADLINES = [
    Headline("15-NN graph of 1.4 million embeddings, recall 0.95", "A2", "Tokens at 0.95", True),
    Headline("The same, recall 0.99", "A2", "Tokens at 0.99"),
    Headline("10-NN of 200,000 embeddings among the rest, recall 0.99", "A3", "Tokens at 0.99"),
    Headline("5,000 queries in turn to a tuned index of them, recall 0.99", "S2", "Tokens", True),
    Headline("Building and tuning that index", "S3", "Tokens, build", True),
    Headline("15-NN graph of 117,659 embeddings, recall 0.99", "A1", "Glosses at 0.99"),
    Headline("Project 20,000×4,096 → 256, gaussian", "P1", is_in_readme=True),
    Headline("The same, sign", "P2"),
    Headline("The same, srht", "P5", "srht", is_in_readme=True),
    Headline("Project 100,000 hashed texts → 256", "P6"),
    Headline("10-NN, 5,000 queries in 112,659 embeddings", "E1", "Glosses, cosine, with", True),
    Headline("The same, on a built index", "E1", "Glosses, cosine, query"),
    Headline("The same, one query and no index", "E5", "Glosses, 1 query"),
    Headline("10-NN, 5,000 queries in 500,000 SIFT vectors", "E3", "SIFT as uint8, with"),
    Headline("10-NN, 5,000 queries in 112,659 sketches of 512 bits", "B1", "Glosses, 512"),
    Headline("1-NN, all of Fashion-MNIST", "N4", "1-NN, Fashion, with", is_in_readme=True),
    Headline("1-NN graph of a million projected images", "N6", is_in_readme=True),
    Headline("1-NN, 5,000 queries in 100,000×128 noise", "N2"),
    Headline("1-NN, clustered points in the plane", "C2"),
    Headline("10-NN, TF-IDF of words", "C8", "TF-IDF by words"),
    Headline("10-NN, sparse rows of five entries", "C9"),
    Headline("γ-net of 60,000 projected images", "G1"),
    Headline("Farthest-first order of 3-D points", "C7"),
    Headline("Secant width of 10,000 points", "W1"),
    Headline("Flip rate of 200 rows of 10,000 columns", "F1"),
]

_RIVALS_IN_WORDS = {"X @ M.T": "BLAS"}


def rival(row: Row) -> str:
    """Return the name of the row's rival, as a newcomer would know it."""
    return _RIVALS_IN_WORDS.get(row.rival, row.rival.partition(";")[0])
