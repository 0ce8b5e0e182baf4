"""The model of open-ended answers, in which every row has its own candidates."""

from typing import Self

import numpy as np

from consensa.methods.base import Method
from consensa.methods.choice import Choice
from consensa.methods.examples import Batch, Examples
from consensa.stats import logistic

# The prior's standard deviations, in log-odds. Labels may move all weights together, or in
# proportion to the members' accuracies, far more freely than they may move one alone.
COMMON_SD, ACCURACY_SD, OWN_SD, NONE_SD = 0.5, 0.5, 0.2, 2.0
# Members that make independent errors deserve their log-odds of being right. Language models
# share many, so the prior expects half of that.
ACCURACY_SLOPE = 0.5
# Each member's accuracy starts from this many answers at the members' mean.
PRIOR_ANSWERS = 4
# Agreement is measured against a consensus that is itself weighted by agreement. A few rounds
# find the better members, and many would let a clique vote itself up.
ROUNDS = 5
# No weight is quite 0, so that a member still breaks a tie, and answers when it is alone.
LEAST_WEIGHT = 1e-3
# A member that answered this share of the fitting rows is made up for when it is missing. The
# weights already allow for the silence of one that answered fewer.
USUALLY = 0.9
# Late labels move the weights after this many, so that batches of any size give the same result.
STRIDE = 25
# The weights follow drift by resting on at most this many labels. Without labels they rest on so
# few that the first real ones outweigh them.
MOST_LABELS, GUESSED_LABELS = 2_000, 10
# The fit reads about this many values, which is far more than its few coefficients need.
SAMPLE_VALUES = 4e6


class Candidates(Method):
    """A conditional logit over a row's distinct answers and "none of them is right"::

        P(c) ∝ exp(sum of w[k] + s[k] * u[k] over the members k that answered c)
        P(none) ∝ exp(b)

    `u` is a member's own confidence, if it states one, as a rank from -1 to 1. Classes are codes
    that mean something only within a row, and the last is "none". A vote is 1 at its code, less
    any doubt that its member states, which goes to "none".

    Without labels, `w` is proportional to a member's agreement with the others' consensus. Its
    log-odds would gain more where errors are independent, and lose to the vote where they are not.
    The scale of `w`, and `b`, are fitted so that `P(c)` is the chance that one more member would
    say `c`, which makes confidences cautious. With labels, the fit is the posterior mode under a
    Gaussian prior that favours the more accurate members. Where members are missing, the
    coefficients of the rest minimise the quadratic approximation of the loss.

    McFadden, "Conditional logit analysis of qualitative choice behavior". The chance of one more
    vote is that of Blackwell and MacQueen, "Ferguson distributions via Pólya urn schemes".
    """

    needs_labels = False
    takes_numbers = False

    coef_: np.ndarray  # `w` for each member, then `s` for each, then `b`
    stating_: np.ndarray  # the members that state a confidence
    usual_: np.ndarray  # the members that usually answer
    information_: np.ndarray  # the Hessian of a typical row's loss
    labels_: float  # the rows that stand behind the coefficients
    pending_: tuple[float, np.ndarray, np.ndarray]  # rows, gradient and Hessian since the last step

    @property
    def weights_(self) -> np.ndarray:  # type: ignore[override]
        weights = self.coef_[: len(self.usual_)]
        return weights / weights.sum()

    def fit(self, examples: Examples) -> Self:
        everything = _one_batch(examples)
        self.stating_ = everything.block[:, -1].any(1)
        self.usual_ = everything.used.mean(1) >= USUALLY
        self.coef_, self.labels_ = self._from_agreement(everything), GUESSED_LABELS
        self.choice_ = Choice("each member's agreement with the others", "the vote", None)
        if not np.isnan(examples.target).all():
            labelled = _one_batch(examples.labelled())
            self.coef_ = self._from_labels(labelled)
            self.labels_ += min(len(labelled.target), MOST_LABELS)
            self.choice_ = Choice("a weight for each member, from labels", "the vote", None)
        design, share = self._design(everything), everything.weight / everything.weight.sum()
        self.information_ = design.information(design.probabilities(self.coef_), share)
        self._start_stride()
        return self

    def _from_agreement(self, batch: Batch) -> np.ndarray:
        votes = _votes(batch.block, batch.used)
        weights = np.ones(len(votes))
        for _ in range(ROUNDS):
            weights = _accuracy(_agrees(votes, weights), batch)
        support = np.tensordot(weights, votes, 1)
        support[-1] = weights.mean()  # for an answer that nobody has given yet
        directions = np.zeros((2, 2 * len(votes) + 1))
        directions[0, : len(votes)], directions[1, -1] = weights, 1
        design = self._design(batch)
        scale_and_none = logistic.fit(
            design._replace(features=np.tensordot(directions, design.features, 1)),
            support / support.sum(0) * batch.weight,
            np.array([COMMON_SD, NONE_SD]) ** -2,
            lower=np.array([LEAST_WEIGHT, -np.inf]),
        )
        return np.maximum(scale_and_none @ directions, self._lower)

    def _from_labels(self, batch: Batch) -> np.ndarray:
        right = np.einsum("kcn,cn->kn", _votes(batch.block, batch.used), batch.truth)
        accuracy = _accuracy(right, batch)
        real = _real_share(right, batch)
        log_odds = np.log(accuracy / (1 - accuracy))
        tilt = np.zeros(len(self.coef_))
        tilt[: len(right)] = real * (log_odds - log_odds.mean())
        covariance = self._covariance(real) + ACCURACY_SD**2 * np.outer(tilt, tilt)
        # Labels say who is right, so agreement keeps only its say on the weights' common size.
        centre = self.coef_.copy()
        centre[: len(right)] = centre[: len(right)].mean()
        return logistic.fit(
            self._design(batch),
            batch.truth * batch.weight,
            np.linalg.inv(covariance),
            centre=centre + ACCURACY_SLOPE * tilt,
            lower=self._lower,
        )

    def _covariance(self, real: float = 1.0) -> np.ndarray:
        """The prior's. Members that labels cannot tell apart keep nearly equal weights."""
        members = len(self.usual_)
        own = np.eye(members) * OWN_SD**2 * max(real, OWN_SD) ** 2 + COMMON_SD**2
        covariance = np.diag(np.full(len(self.coef_), NONE_SD**2))
        covariance[:-1, :-1] = np.kron(np.eye(2), own)
        return covariance

    @property
    def _lower(self) -> np.ndarray:
        members = len(self.usual_)
        return np.r_[np.full(members, LEAST_WEIGHT), np.zeros(members), -np.inf]

    def _design(self, batch: Batch) -> logistic.Design:
        votes = _votes(batch.block, batch.used)
        none = np.zeros_like(votes[:1])
        none[:, -1] = 1
        features = np.concatenate([votes, votes * self._ranks(batch.block)[:, None], none])
        return logistic.Design(features, np.where(votes.any(0) | (none[0] > 0), 0, -np.inf))

    def _ranks(self, block: np.ndarray) -> np.ndarray:
        return (1 - 2 * block[:, -1] / MOST_DOUBT) * self.stating_[:, None]

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        hessian = self.information_ + np.eye(len(self.coef_)) / (self.labels_ * NONE_SD**2)
        coefs = np.tile(self.coef_, (len(subsets), 1))
        for coef, subset in zip(coefs, subsets, strict=True):
            gone = np.r_[np.tile(self.usual_ & ~subset, 2), False]
            if gone.any():
                pull = hessian[np.ix_(~gone, gone)] @ coef[gone]
                coef[~gone] += np.linalg.solve(hessian[np.ix_(~gone, ~gone)], pull)
        return np.maximum(coefs, self._lower)

    def _strengths(self, block: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each member's vote adds to its candidate's score on each row, and `b`."""
        coef, members = self.row_weights(used), len(block)
        strengths = coef[:members] + coef[members:-1] * self._ranks(block)
        return np.maximum(strengths, LEAST_WEIGHT) * used, coef[-1]

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        strengths, none = self._strengths(block, used)
        scores = ((block > 0) * strengths[:, None]).sum(0)
        scores[scores == 0] = -np.inf
        scores[-1] = none
        out[:] = logistic.softmax(scores).T

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return self._strengths(block, used)[0]

    def learn(self, batch: Batch) -> None:
        """A Newton step after each stride of labels, from the Gaussian that the past leaves."""
        start = 0
        while start < len(batch.target):
            rows, gradient, hessian = self.pending_
            part = batch.take(slice(start, start + STRIDE - int(rows)))
            design = self._design(part)
            p = design.probabilities(self.coef_)
            # A label may name an answer of a member that is out of use, which is then no candidate.
            truth = part.truth * np.isfinite(design.base)
            truth[-1] = 1 - truth[:-1].sum(0)
            gradient = gradient + design.sums((p - truth) * part.weight)
            hessian = hessian + design.information(p, part.weight)
            self.pending_ = rows + len(part.target), gradient, hessian
            if self.pending_[0] == STRIDE:
                self._step(gradient, hessian)
            start += len(part.target)

    def _step(self, gradient: np.ndarray, hessian: np.ndarray) -> None:
        information = self.labels_ * self.information_ + hessian
        step = np.linalg.solve(information + np.linalg.inv(self._covariance()), gradient)
        self.coef_ = np.maximum(self.coef_ - step, self._lower)
        self.information_ = information / (self.labels_ + STRIDE)
        self.labels_ = min(self.labels_ + STRIDE, MOST_LABELS)
        self._start_stride()

    def _start_stride(self) -> None:
        self.pending_ = 0, np.zeros_like(self.coef_), np.zeros_like(self.information_)

    def forget(self, member: int) -> None:
        self.labels_ = min(self.labels_, 4 * STRIDE)


MOST_DOUBT = 0.4


def _one_batch(examples: Examples) -> Batch:
    batches = examples.sample(SAMPLE_VALUES).batches()
    return Batch(*(np.concatenate(parts, -1) for parts in zip(*batches, strict=True)))


def _votes(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    """1 where a member in use gave a candidate, (members, classes, rows)."""
    votes = ((block > 0) & used[:, None]).astype(float)
    votes[:, -1] = 0
    return votes


def _agrees(votes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Whether each answer leads among those of the other members. A tie counts in part."""
    others = np.tensordot(weights, votes, 1) - votes * weights[:, None, None]
    leads = np.isclose(others, others.max(1, keepdims=True))
    return (votes * leads).sum(1) / leads.sum(1)


def _accuracy(right: np.ndarray, batch: Batch) -> np.ndarray:
    hits, answers = right @ batch.weight, batch.used @ batch.weight
    mean = (hits.sum() + 1) / (answers.sum() + 2)
    return (hits + PRIOR_ANSWERS * mean) / (answers + PRIOR_ANSWERS)


def _real_share(right: np.ndarray, batch: Batch) -> float:
    """The share of the variance among members' accuracies that is not sampling noise, as James and
    Stein estimate it. Members are compared on the same rows, so a row's difficulty cancels."""
    beside = (right - right.sum(0) / batch.used.sum(0)) * batch.used * batch.weight
    between = (beside.sum(1) ** 2).sum()
    noise = (beside**2 / batch.weight).sum()
    return float(max(1 - noise / between, 0)) if between else 0.0
