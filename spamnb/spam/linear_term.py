"""`LinearTerm`: one model's part of a batch's log-odds, kept in a form that can be explained."""

from typing import NamedTuple

from spamnb.arrays import Floats
from spamnb.features.matrix import CountMatrix
from spamnb.naive_bayes.multinomial import compute_joint_log_likelihood


class LinearTerm(NamedTuple):
    """`scores` is the log-odds from `column_weights`, times `row_scales`, plus a bias."""

    scores: Floats
    column_weights: Floats
    row_scales: Floats

    @classmethod
    def from_weights(
        cls,
        matrix: CountMatrix,
        column_weights: Floats,
        row_scales: Floats,
        bias: float = 0.0,
        prior_log_odds: float = 0.0,
    ) -> LinearTerm:
        log_odds = compute_joint_log_likelihood(matrix, column_weights, prior_log_odds)
        return cls(row_scales * log_odds + bias, column_weights, row_scales)

    def multiply(self, factors: Floats | float) -> LinearTerm:
        """Multiply each row's score by its factor, or all by one."""
        return LinearTerm(self.scores * factors, self.column_weights, self.row_scales * factors)

    def compute_contributions(self, matrix: CountMatrix) -> Floats:
        """Return what each entry of `matrix` adds to its row's score."""
        products = matrix.multiply_entries(self.column_weights[matrix.indices])
        contributions: Floats = products * matrix.repeat_by_row(self.row_scales)
        return contributions
