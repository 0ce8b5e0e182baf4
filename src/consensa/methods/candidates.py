"""The model of open-ended answers, in which every row has its own candidates."""

from typing import Self

import numpy as np

from consensa.methods.base import Method
from consensa.methods.choice import Choice
from consensa.methods.examples import Batch, Examples
from consensa.methods.votes import PRIOR_ANSWERS, Votes
from consensa.panel.answers import Answers
from consensa.stats import logistic

# The prior's standard deviations, in log-odds. Labels may move all weights together, or along a
# curve of the members' accuracies, more freely than they may move one alone.
COMMON_SD, ACCURACY_SD, OWN_SD, NONE_SD = 0.5, 0.5, 0.3, 2.0
# Members that labels cannot tell apart keep this part of their freedom to move alone.
LEAST_FREEDOM = 0.2
# Members that make independent errors deserve their log-odds of being right. Language models
# share many, so the prior expects half of that.
ACCURACY_SLOPE = 0.5
# Near even odds, the log-odds rise this many times faster than the accuracy.
LOG_ODDS_PER_ACCURACY = 4
# No weight is quite 0, so that a member still breaks a tie, and answers when it is alone.
LEAST_WEIGHT = 1e-3
# A member that answered this share of the fitting rows is made up for when it is missing. The
# weights already allow for the silence of one that answered fewer.
USUALLY = 0.9
# Late labels move the weights after this many, so that batches of any size give the same result.
STRIDE = 25
# The weights follow drift by resting on at most this many labels. Without labels they rest on so
# few that the first real ones outweigh them, and after a member is reset on a few strides.
MOST_LABELS, GUESSED_LABELS, RESET_LABELS = 2_000, 10, 4 * STRIDE
# A stride's Hessian is taken at the coefficients of its time, which may have been far off. Only
# this share of its rows stays behind them, so that later labels outweigh a poor start.
KEPT = 0.5
# The time of a joint fit grows with the cube of the members. More than these count as a crowd.
MOST_MEMBERS = 64
# Which of a crowd's weights are cut off at 0 depends on the fit, so it is repeated so many times.
CROWD_ROUNDS = 3
# The fit reads about this many values, which is far more than a panel's coefficients need. A crowd
# has a record for each member, which needs more.
SAMPLE_VALUES, CROWD_VALUES = 4e6, 2e7


class Candidates(Method):
    """A conditional logit over a row's distinct answers and "none of them is right"::

        P(c) ∝ exp(sum of w[k] + s[k] * u[k] over the members k that answered c)
        P(none) ∝ exp(b)

    `u` is a member's own confidence, if it states one, as a rank from -1 to 1. Classes are a
    `Codebook`'s codes. Those that nobody gave share `P(none)`, since the truth may have any one.

    Without labels, `w` is proportional to a member's agreement with the others' consensus. Its
    log-odds would gain more where errors are independent, and lose to the vote where they are not.
    The scale of `w`, and `b`, are fitted so that `P(c)` is the chance that one more member would
    say `c`, which makes confidences cautious. With labels, the fit is the posterior mode under a
    Gaussian prior that favours the more accurate members. Where members are missing, the
    coefficients of the rest minimise the quadratic approximation of the loss.

    McFadden, "Conditional logit analysis of qualitative choice behavior". The chance of one more
    vote is that of Blackwell and MacQueen, "Ferguson distributions via Pólya urn schemes".
    """

    name = "answers"
    needs_labels = False
    takes_numbers = False
    takes_crowds = True

    coef_: np.ndarray  # `w` for each member, then `s` for each, then `b`
    usual_: np.ndarray  # the members that usually answer
    information_: np.ndarray  # the Hessian of a typical row's loss
    labels_: float  # the rows that stand behind the coefficients
    pending_: tuple[int, np.ndarray, np.ndarray]  # rows, gradient and Hessian since the last step

    _values = SAMPLE_VALUES

    @property
    def weights_(self) -> np.ndarray:  # type: ignore[override]
        weights = self.coef_[: len(self.usual_)]
        return weights / weights.sum()

    def choose(self, examples: Examples) -> Method:
        crowd = examples.crowd or len(examples.panel.members) > MOST_MEMBERS
        return CrowdCandidates() if crowd else Candidates()

    def fit(self, examples: Examples) -> Self:
        sample = examples.sample_answers(self._values)
        votes, members = Votes.of(sample.joined()), len(examples.panel.members)
        self.usual_ = np.bincount(votes.who, minlength=members) >= USUALLY * len(sample)
        self.coef_, self.labels_ = self._from_agreement(votes, sample.weight), GUESSED_LABELS
        self.choice_ = Choice("each member's agreement with the others", "vote")
        if not np.isnan(examples.target).all():
            labelled = examples.labelled().sample_answers(self._values)
            self.coef_ = self._from_labels(Votes.of(labelled.joined()), labelled)
            self.labels_ += min(len(labelled), MOST_LABELS)
            self.choice_ = Choice("a weight for each member, from labels", "vote")
        design, share = self._design(votes), sample.weight / sample.weight.sum()
        self.information_ = design.information(design.probabilities(self.coef_), share)
        self._start_stride()
        return self

    def _from_agreement(self, votes: Votes, weight: np.ndarray) -> np.ndarray:
        members = len(self.usual_)
        weights = votes.accuracy(votes.agreement(weight, members), weight, members)
        scale, none = _fit_urn(votes, weights, weight)
        return np.maximum(np.r_[scale * weights, np.zeros(members), none], self._lower)

    def _from_labels(self, votes: Votes, examples: Examples) -> np.ndarray:
        members, right = len(self.usual_), votes.codes == examples.target[votes.rows]
        accuracy = votes.accuracy(right, examples.weight, members)
        real = _real_share(votes, right, examples.weight)
        log_odds = np.log(accuracy / (1 - accuracy))
        tilt = np.zeros(len(self.coef_))
        tilt[:members] = real * (log_odds - log_odds.mean())
        curve = ACCURACY_SD * np.stack([tilt, _bend(tilt)])
        covariance = self._covariance(real) + curve.T @ curve
        # Labels say who is right, so agreement keeps only its say on the weights' common size.
        centre = self.coef_.copy()
        centre[:members] = centre[:members].mean()
        return logistic.fit(
            self._design(votes),
            logistic.counts_of(examples.target, examples.weight, votes.shape[0]),
            np.linalg.inv(covariance),
            centre=centre + ACCURACY_SLOPE * tilt,
            lower=self._lower,
        )

    def _covariance(self, real: float = 1.0) -> np.ndarray:
        """The prior's. Members that labels cannot tell apart keep nearly equal weights."""
        members = len(self.usual_)
        own = np.eye(members) * OWN_SD**2 * max(real, LEAST_FREEDOM) ** 2 + COMMON_SD**2
        covariance = np.diag(np.full(len(self.coef_), NONE_SD**2))
        covariance[:-1, :-1] = np.kron(np.eye(2), own)
        return covariance

    @property
    def _lower(self) -> np.ndarray:
        members = len(self.usual_)
        return np.r_[np.full(members, LEAST_WEIGHT), np.zeros(members), -np.inf]

    def _design(self, votes: Votes) -> logistic.Design:
        features = np.zeros((2, len(self.usual_), *votes.shape))
        features[0, votes.who, votes.codes, votes.rows] = 1
        features[1, votes.who, votes.codes, votes.rows] = votes.ranks
        return _with_none(votes, features.reshape(-1, *votes.shape))

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        hessian = self.information_ + np.eye(len(self.coef_)) / (self.labels_ * NONE_SD**2)
        coefs = np.tile(self.coef_, (len(subsets), 1))
        for coef, subset in zip(coefs, subsets, strict=True):
            gone = np.r_[np.tile(self.usual_ & ~subset, 2), False]
            if gone.any():
                pull = hessian[np.ix_(~gone, gone)] @ coef[gone]
                coef[~gone] += np.linalg.solve(hessian[np.ix_(~gone, ~gone)], pull)
        return np.maximum(coefs, self._lower)

    def _strengths(self, votes: Votes) -> tuple[np.ndarray, np.ndarray]:
        """What each answer adds to its candidate's score, and each row's `b`."""
        members, length = len(self.usual_), votes.shape[1]
        used = np.zeros((members, length), bool)
        used[votes.who, votes.rows] = True
        coef = np.broadcast_to(self.row_weights(used), (len(self.coef_), length))
        own, stated = coef[votes.who, votes.rows], coef[members + votes.who, votes.rows]
        return np.maximum(own + stated * votes.ranks, LEAST_WEIGHT), coef[-1]

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        self.combine_answers(Answers.of(block, used), out)

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        votes = Votes.of(answers)
        strengths, none = self._strengths(votes)
        scores = votes.totals(strengths)
        unused = scores == 0
        # However likely it is that nobody is right, the likeliest code is one that somebody gave.
        each = np.minimum(none - np.log(unused.sum(0)), scores.max(0) - LEAST_WEIGHT)
        out[:] = logistic.softmax(np.where(unused, each, scores)).T

    def answer_shares(self, answers: Answers) -> np.ndarray:
        strengths = self._strengths(Votes.of(answers))[0]
        return strengths / np.bincount(answers.rows, strengths)[answers.rows]

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        votes, parts = Votes.of(Answers.of(block, used)), np.zeros(used.shape)
        parts[votes.who, votes.rows] = self._strengths(votes)[0]
        return parts

    def learn(self, batch: Batch) -> None:
        self.learn_answers(Answers.of(batch.block, batch.used), batch.target, batch.weight)

    def learn_answers(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        """A Newton step after each stride of labels, from the Gaussian that the past leaves."""
        ends = [*range(STRIDE - self.pending_[0], len(target), STRIDE), len(target)]
        for rows in map(slice, [0, *ends], ends):
            self._observe(Votes.of(answers.span(rows)), target[rows], weight[rows])
            if self.pending_[0] == STRIDE:
                self._step()

    def _observe(self, votes: Votes, target: np.ndarray, weight: np.ndarray) -> None:
        rows, gradient, hessian = self.pending_
        design = self._design(votes)
        p = design.probabilities(self.coef_)
        gradient = gradient + design.sums(p * weight - logistic.counts_of(target, weight, len(p)))
        self.pending_ = rows + len(target), gradient, hessian + design.information(p, weight)

    def _step(self) -> None:
        _, gradient, hessian = self.pending_
        information = self.labels_ * self.information_ + hessian
        step = np.linalg.solve(information + np.linalg.inv(self._covariance()), gradient)
        self.coef_ = np.maximum(self.coef_ - step, self._lower)
        self.information_ = information / (self.labels_ + STRIDE)
        self.labels_ = min(self.labels_ + KEPT * STRIDE, MOST_LABELS)
        self._start_stride()

    def _start_stride(self) -> None:
        self.pending_ = 0, np.zeros_like(self.coef_), np.zeros_like(self.information_)

    def forget(self, member: int) -> None:
        self.labels_ = min(self.labels_, RESET_LABELS)


class CrowdCandidates(Candidates):
    """The same logit for more members than could each have coefficients of their own::

        w[k] = max(c + d * skill[k], 0)

    A member's skill is how much more often than the average answer its own were right or, without
    a label, led among the others'. It is shrunk towards 0. `coef_` is `c`, `d`, one `s`, and `b`.
    """

    name = "answers"

    record_: np.ndarray  # (2, members): the hits beyond the average, and the answers
    skill_: np.ndarray  # from the record as it stood at the last step
    accuracy_: float  # of the average answer

    _values = CROWD_VALUES

    @property
    def weights_(self) -> np.ndarray:  # type: ignore[override]
        weights = np.maximum(self.coef_[0] + self.coef_[1] * self.skill_, LEAST_WEIGHT)
        return weights / weights.sum()

    def _from_agreement(self, votes: Votes, weight: np.ndarray) -> np.ndarray:
        hits = votes.agreement(weight, len(self.usual_))
        self.record_ = np.zeros((2, len(self.usual_)))
        self.accuracy_ = float(np.average(hits, weights=weight[votes.rows]))
        self._note(votes, hits, weight)
        self.skill_ = _skill(self.record_)
        scale, none = _fit_urn(votes, self.accuracy_ + self.skill_, weight)
        return np.maximum([scale * self.accuracy_, scale, 0, none], self._lower)

    def _from_labels(self, votes: Votes, examples: Examples) -> np.ndarray:
        right, weight = votes.codes == examples.target[votes.rows], examples.weight[votes.rows]
        self.accuracy_ = float(np.average(right, weights=weight))
        self._note(votes, right, examples.weight)
        self.skill_ = _skill(self.record_)
        # An answer that counted towards its own member's skill would vouch for itself.
        own = np.stack([(right - self.accuracy_) * weight, weight])
        skill = _skill(self.record_[:, votes.who] - own)
        counts = logistic.counts_of(examples.target, examples.weight, votes.shape[0])
        precision = np.linalg.inv(self._covariance())
        centre = np.r_[self.coef_[0], ACCURACY_SLOPE * LOG_ODDS_PER_ACCURACY, self.coef_[2:]]
        for _ in range(CROWD_ROUNDS):
            design = self._design(votes, skill)
            self.coef_ = logistic.fit(design, counts, precision, centre=centre, lower=self._lower)
        return self.coef_

    def _note(self, votes: Votes, hits: np.ndarray, weight: np.ndarray) -> None:
        own = (hits - self.accuracy_) * weight[votes.rows], weight[votes.rows]
        self.record_ = self.record_ + [np.bincount(votes.who, v, len(self.usual_)) for v in own]

    def _covariance(self, real: float = 1.0) -> np.ndarray:
        return np.diag([COMMON_SD, ACCURACY_SD * LOG_ODDS_PER_ACCURACY, COMMON_SD, NONE_SD]) ** 2

    @property
    def _lower(self) -> np.ndarray:
        return np.array([LEAST_WEIGHT, 0, 0, -np.inf])

    def _design(self, votes: Votes, skill: np.ndarray | None = None) -> logistic.Design:
        skill = self.skill_[votes.who] if skill is None else skill
        features = np.stack([np.ones(len(skill)), skill, votes.ranks])
        # An answer whose weight is cut off at 0 must not count against its candidate in the fit.
        features *= self.coef_[:-1] @ features > 0
        return _with_none(votes, np.stack([votes.totals(own) for own in features]))

    def _strengths(self, votes: Votes) -> tuple[np.ndarray, np.ndarray]:
        common, slope, stated, none = self.coef_
        strengths = common + slope * self.skill_[votes.who] + stated * votes.ranks
        return np.maximum(strengths, LEAST_WEIGHT), none

    def _observe(self, votes: Votes, target: np.ndarray, weight: np.ndarray) -> None:
        super()._observe(votes, target, weight)
        self._note(votes, votes.codes == target[votes.rows], weight)

    def _step(self) -> None:
        super()._step()
        self.skill_ = _skill(self.record_)

    def forget(self, member: int) -> None:
        others = np.arange(len(self.skill_)) != member
        self.record_, self.skill_ = self.record_ * others, self.skill_ * others


def _bend(tilt: np.ndarray) -> np.ndarray:
    """Weak members share errors, so one that stands out may deserve more than its log-odds."""
    return np.maximum(tilt, 0) ** 2


def _skill(record: np.ndarray) -> np.ndarray:
    return record[0] / (record[1] + PRIOR_ANSWERS)


def _with_none(votes: Votes, features: np.ndarray) -> logistic.Design:
    """One more coefficient, `b`, for the codes that nobody gave."""
    unused = votes.totals() == 0
    return logistic.Design(np.concatenate([features, [unused]]), -np.log(unused.sum(0)) * unused)


def _fit_urn(votes: Votes, weights: np.ndarray, row_weight: np.ndarray) -> np.ndarray:
    """The scale of the members' weights, and `b`, at which each candidate's probability is nearest
    to its share of the weights. One more member of average weight stands for a new answer."""
    support = votes.totals(weights[votes.who])
    design = _with_none(votes, support[None])
    urn = support + design.features[-1] * np.exp(design.base) * weights.mean()
    precision = np.array([COMMON_SD, NONE_SD]) ** -2
    lower = np.array([LEAST_WEIGHT, -np.inf])
    return logistic.fit(design, urn / urn.sum(0) * row_weight, precision, lower=lower)


def _real_share(votes: Votes, right: np.ndarray, weight: np.ndarray) -> float:
    """The share of the variance among members' accuracies that is not sampling noise, as James and
    Stein estimate it. Members are compared on the same rows, so a row's difficulty cancels."""
    mean = np.bincount(votes.rows, right) / np.bincount(votes.rows)
    beside = right - mean[votes.rows]
    between = (np.bincount(votes.who, beside * weight[votes.rows]) ** 2).sum()
    noise = beside**2 @ weight[votes.rows]
    return float(max(1 - noise / between, 0)) if between else 0.0
