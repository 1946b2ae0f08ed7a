"""Find groups of categorical columns whose joint value says more than the product of their factors.

Each group gets one more factor, from a table by joint value and class. The log of each entry has a
normal prior about 0, so a rare joint value changes little. A group is selected if its evidence (the
marginal likelihood, by Laplace's approximation) shows that the labels need its table.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from spamnb.arrays import Floats, Integers
from spamnb.naive_bayes.calibration import fit_inverse_temperature
from spamnb.naive_bayes.probability import compute_log_posterior

MAX_GROUP_SIZE = 4
# Each round selects groups, fits all tables together, and proposes groups with one more column.
ROUND_COUNT = 5
MAX_GROUPS_PER_ROUND = 8
# The precisions of the prior, of which each table takes the one with the most evidence.
PRIOR_PRECISIONS = np.array([0.03, 0.15, 0.75, 4, 20])
EXPONENT_PRECISION = 1.0  # of the prior, about 0, of the log of `exponent`
# A group's log evidence must exceed this, and this much for each row.
MIN_LOG_EVIDENCE = 3.0
MIN_LOG_EVIDENCE_PER_ROW = 5e-4
# Bounds the time of a round: candidate groups × rows × classes.
MAX_SEARCH_SIZE = 10_000_000
MAX_TABLE_SIZE = 40_000  # joint values × classes
MAX_CALIBRATION_SCORE_COUNT = 20_000
MAX_ITERATION_COUNT = 20
# Newton's method overshoots where a probability is near 0 or 1.
MAX_STEP = 4.0


type Group = tuple[int, ...]


class CodedColumn(NamedTuple):
    codes: Integers  # of each row; `value_count` for a missing value
    value_count: int


class InteractionTables(NamedTuple):
    exponent: float  # to apply to all earlier factors, some of whose work the tables take over
    log_factors: dict[Group, Floats]  # each has shape (classes, joint values)


class _Candidate(NamedTuple):
    log_evidence: float
    precision: float
    newton_step: Floats  # shape (classes, joint values + 1)


def join_columns(columns: list[CodedColumn]) -> CodedColumn:
    """Return the code of each row's joint value, which is missing if any of its values is.

    >>> join_columns([CodedColumn(np.array([0, 1, 2]), 2), CodedColumn(np.array([2, 1, 0]), 3)])
    CodedColumn(codes=array([2, 4, 6]), value_count=6)
    """
    codes, value_count = columns[0]
    for column in columns[1:]:
        value_count *= column.value_count
        offsets = np.append(np.arange(column.value_count), value_count)
        codes = np.minimum(codes * column.value_count + offsets[column.codes], value_count)
    return CodedColumn(codes, value_count)


def find_interactions(
    columns: dict[int, CodedColumn], scores: Floats, class_indices: Integers, weights: Floats
) -> InteractionTables:
    """Select groups of `columns`, and fit their tables.

    `scores` has the log products so far, with shape (classes, rows). `columns` has the most
    important first. Here the class is the exclusive or of the first and the last column:

    >>> codes = np.random.default_rng(0).integers(2, size=(3, 1000))
    >>> columns = {index: CodedColumn(row, 2) for index, row in enumerate(codes)}
    >>> scores, classes = np.zeros((2, 1000)), codes[0] ^ codes[2]
    >>> tables = find_interactions(columns, scores, classes, np.ones(1000)).log_factors
    >>> {group: table.argmax(axis=0).tolist() for group, table in tables.items()}
    {(0, 2): [0, 1, 1, 0]}
    """
    search = _Search(columns, scores, class_indices, weights)
    indices, max_candidate_count = list(columns), MAX_SEARCH_SIZE // scores.size
    pairs = combinations(indices[: math.isqrt(2 * max_candidate_count)], 2)
    candidates: list[Group] = [tuple(sorted(pair)) for pair in pairs]
    for _ in range(ROUND_COUNT):
        promising = search.select_groups(candidates)
        if not promising:
            break
        search.fit_tables()
        extended = [
            tuple(sorted({*group, index}))
            for group in search.tables
            for index in indices
            if len(group) < MAX_GROUP_SIZE
        ]
        unique = dict.fromkeys(promising + extended)
        candidates = [group for group in unique if group not in search.tables][:max_candidate_count]
    if not search.tables:
        return InteractionTables(1.0, {})
    # The priors make the fit underconfident where the labels have little noise.
    rows = slice(None, None, 1 + scores.size // MAX_CALIBRATION_SCORE_COUNT)
    factor = fit_inverse_temperature(
        search.leave_one_out_scores.T[rows], class_indices[rows], weights[rows]
    )
    tables = {group: factor * table[:, :-1] for group, table in search.tables.items()}
    return InteractionTables(factor * math.exp(search.log_exponent), tables)


class _Search:
    def __init__(
        self,
        columns: dict[int, CodedColumn],
        scores: Floats,
        class_indices: Integers,
        weights: Floats,
    ) -> None:
        self.tables: dict[Group, Floats] = {}  # the last column, for a missing value, stays 0
        self.log_exponent, self.leave_one_out_scores = 0.0, scores
        self._precisions: list[float] = []
        self._columns, self._base_scores = columns, np.ascontiguousarray(scores)
        self._weights = weights
        self._targets = (np.arange(len(scores))[:, None] == class_indices) * weights
        self._set_scores(scores)

    def select_groups(self, groups: list[Group]) -> list[Group]:
        """Add the best of `groups`, and return all that had enough evidence at the start."""
        row_count = len(self._weights)
        threshold = max(MIN_LOG_EVIDENCE, MIN_LOG_EVIDENCE_PER_ROW * row_count)
        max_value_count = min(row_count, MAX_TABLE_SIZE // len(self._scores))
        evidences = {
            group: self._evaluate_column(self._join_group(group)).log_evidence
            for group in groups
            if math.prod(self._columns[index].value_count for index in group) <= max_value_count
        }
        promising = [group for group in evidences if evidences[group] > threshold]
        promising.sort(key=evidences.__getitem__, reverse=True)
        max_table_count = len(self.tables) + MAX_GROUPS_PER_ROUND
        for group in promising:
            # The groups that were just added may already explain this one.
            column = self._join_group(group)
            log_evidence, precision, step = self._evaluate_column(column)
            if log_evidence > threshold:
                self.tables[group] = step
                self._precisions.append(precision)
                self._set_scores(self._scores + step.take(column.codes, axis=1))
            if len(self.tables) == max_table_count:
                break
        return promising

    def fit_tables(self) -> None:
        """Maximize the posterior probability of all tables."""
        sizes = [table.shape[1] for table in self.tables.values()]
        ends = np.cumsum(sizes)
        codes = np.column_stack([self._join_group(group).codes for group in self.tables])
        codes += ends - sizes
        indptr = np.arange(0, codes.size + 1, len(sizes))
        one_hot = sparse.csr_array(
            (np.ones(codes.size), codes.ravel(), indptr), shape=(len(codes), ends[-1])
        )
        precisions = np.repeat(self._precisions, sizes)
        # Dividing each parameter by the root of its curvature saves most of L-BFGS's iterations.
        scales = (self._curvatures @ one_hot + precisions) ** -0.5

        base = self._base_scores - self._base_scores.max(axis=0)
        base_scale = (np.vdot(self._curvatures * base, base) + EXPONENT_PRECISION) ** -0.5
        scales[:, ends - 1] = 0  # a missing value has no parameter

        def unpack_parameters(parameters: Floats) -> tuple[float, Floats]:
            return parameters[0] * base_scale, parameters[1:].reshape(scales.shape) * scales

        def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            log_exponent, tables = unpack_parameters(parameters)
            scores = np.exp(log_exponent) * base
            log_posterior = self._set_scores(scores + (one_hot @ tables.T).T)
            penalty = np.vdot(precisions * tables, tables) + EXPONENT_PRECISION * log_exponent**2
            base_gradient = EXPONENT_PRECISION * log_exponent - np.vdot(self._residuals, scores)
            table_gradient = precisions * tables - self._residuals @ one_hot
            loss = float(penalty / 2 - np.vdot(log_posterior, self._targets))
            return loss, np.append(base_gradient * base_scale, table_gradient * scales)

        tables = np.hstack(list(self.tables.values()))
        start = np.append(self.log_exponent / base_scale, tables / np.where(scales, scales, 1))
        options = {"maxiter": MAX_ITERATION_COUNT, "maxcor": 5, "ftol": 1e-4}
        result = minimize(
            compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
        )
        self.log_exponent, tables = unpack_parameters(result.x)
        self.tables = dict(zip(self.tables, np.split(tables, ends[:-1], axis=1), strict=True))
        # To first order, a row moved each of its entries by its residual times their variance.
        variances = (scales > 0) / (self._curvatures @ one_hot + precisions)
        self.leave_one_out_scores = self._scores - self._residuals * (one_hot @ variances.T).T

    def _join_group(self, group: Group) -> CodedColumn:
        return join_columns([self._columns[index] for index in group])

    def _set_scores(self, scores: Floats) -> Floats:
        """Update the derivatives of the log likelihood, and return the log posterior."""
        self._scores = np.ascontiguousarray(scores)
        log_posterior = compute_log_posterior(self._scores.T).T
        probabilities = np.exp(log_posterior)
        expected = probabilities * self._weights
        self._residuals, self._curvatures = self._targets - expected, expected * (1 - probabilities)
        return log_posterior

    def _evaluate_column(self, column: CodedColumn) -> _Candidate:
        gradients, curvatures = (
            np.array([np.bincount(column.codes, row, column.value_count + 1) for row in rows])
            for rows in (self._residuals, self._curvatures)
        )
        gradients[:, -1] = curvatures[:, -1] = 0
        # Adding a constant to all classes changes nothing, so k classes have k - 1 parameters.
        fraction = 1 - 1 / len(gradients)
        curvatures /= fraction
        precisions = PRIOR_PRECISIONS[:, None, None]
        steps = np.clip(gradients / (curvatures + precisions), -MAX_STEP, MAX_STEP)
        gains = steps * (gradients - steps * (curvatures + precisions) / 2)
        log_evidences = (gains - fraction * np.log1p(curvatures / precisions) / 2).sum(axis=(1, 2))
        best = log_evidences.argmax()
        return _Candidate(log_evidences[best], PRIOR_PRECISIONS[best], steps[best])
