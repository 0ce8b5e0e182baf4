"""The default method where there are no labels."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from consensa.methods import pooling
from consensa.methods.classes import latent_class
from consensa.methods.examples import Examples
from consensa.methods.pool import Pool
from consensa.methods.solvers import factor, kernels
from consensa.methods.supervised import fit_classes, fit_numbers, residuals, tamed

LOG_RANGE = -np.log(pooling.FLOOR)  # between the logarithms of a hard label's one and zeros


class Consensus(Pool):
    """Weigh members by how closely each follows what they all share.

    Numbers, and the logarithms of probabilities, follow the one-factor model of Kim, Son, Lee and
    Lee; weights go as loading over noise variance. Hard labels follow a latent class model. Labels,
    where there are some, fix the scale and the offset. `safeguards` keeps a noise level from
    collapsing and copies from outvoting the rest.

    Fitted: `loadings_` (1 for the median member), `noise_` (a standard deviation), `factor_std_`
    and `weights_`. For hard labels a loading is accuracy above chance and noise is the error rate.
    """

    name = "consensus"
    needs_labels = False

    likelihoods_: np.ndarray | None = None  # (members, class, label), for hard labels

    def __init__(self, *, safeguards: bool = True) -> None:
        self.safeguards = safeguards

    def fit(self, examples: Examples) -> Self:
        members, width = len(examples.panel.members), examples.panel.width
        self._lay_out(members, width)
        hard = width > 1 and all(examples.panel.hard)
        coef, covariance, offsets = (self._fit_labels if hard else self._fit_factor)(examples)
        weights = coef[:members]
        typical = np.abs(weights) / np.abs(weights).sum()
        self.mix_ = typical + 1e-9
        self._set_prior(typical, 1 / self._oversize())
        self.uncertainty_ = self.prior_

        curvature = np.eye(len(coef))
        curvature[: 2 * members, : 2 * members] = np.kron(np.eye(2), covariance)
        if width == 1:  # the offset makes up for the mean of whoever is left out
            means = np.r_[offsets, np.zeros(members), 1.0]
            curvature[-1, -1] = 0
            curvature += np.outer(means, means)
        self._bend(curvature)

        labelled = examples.labelled()
        coef = self._anchor(labelled, coef, hard) if len(labelled) else coef
        if width == 1:
            self._set_range(examples, coef)
        self._adopt(coef)
        return self

    def _read(self, block: np.ndarray) -> np.ndarray:
        return block if self.likelihoods_ is None else kernels.look_up(block, self.likelihoods_)

    def _fit_factor(self, examples: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        complete, members = examples.coverage == 1, len(self.mix_)
        rows = examples if complete else examples.sample(1e6 / max(examples.coverage, 0.1))

        def source() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
            for batch in rows.batches(np.float32):
                values = batch.block
                if self.width_ > 1:
                    values = pooling.pool_features(values)[0]
                    values -= values.mean(1, keepdims=True)
                yield values, batch.used, batch.weight

        model = factor.fit(source, self.safeguards, complete)
        if not model.loadings.any():  # nothing varies, so nobody is better
            model = model._replace(loadings=np.ones(members), variances=np.ones(members))
        self.spread_ = np.sqrt(model.loadings**2 + model.variances)
        closeness = model.loadings / self.spread_
        majority = closeness >= 0.5 * closeness.max()
        self.factor_std_ = float(np.median(model.loadings[majority]))
        self.loadings_, self.noise_ = model.loadings / self.factor_std_, np.sqrt(model.variances)
        coef = np.zeros(len(self.owner_))
        coef[:members] = model.precisions / (model.precisions @ self.loadings_)
        offsets = np.zeros(members)
        if self.width_ == 1:
            self.centre_, self.unit_ = float(np.median(model.means[majority])), self.factor_std_
            offsets = (model.means[:, 0] - self.centre_) / self.unit_
            coef[-1] = -coef[:members] @ offsets
            self.variance_ = float(np.median(model.variances[majority])) / self.unit_**2
        # Inflating the factor makes every subset keep its scale, as a fit on that subset would.
        noise = model.noise / self.factor_std_**2
        inflation = 1e3 * max(float(np.median(noise.diagonal()[majority])), 1e-6)
        return coef, inflation * np.outer(self.loadings_, self.loadings_) + noise, offsets

    def _fit_labels(self, examples: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        members, width = len(self.mix_), self.width_
        tables = self.owner_[-1] < 0 and members * width**2 <= latent_class.MOST_ENTRIES
        model = latent_class.fit(examples, tables, members * self.safeguards)
        self.loadings_ = (model.accuracy - 1 / width) / (1 - 1 / width)
        self.noise_, self.factor_std_ = 1 - model.accuracy, 1.0
        coef = np.zeros(len(self.owner_))
        if model.tables is None:
            coef[:members], self.spread_ = (
                model.votes * model.strength() / LOG_RANGE,
                np.ones(members),
            )
        else:
            self.likelihoods_ = (model.tables / model.tables.sum(1, keepdims=True)).astype(
                np.float32
            )
            logs = np.log(model.tables)
            logs -= logs.mean(1, keepdims=True)
            said = model.prior @ model.tables
            logs -= np.einsum("kcl,kl->kc", logs, said)[..., None]
            coef[:members] = model.votes * model.reliance()
            self.spread_ = np.sqrt(np.einsum("kcl,kl->k", logs**2, said)) + 1e-6
        if self.owner_[-1] < 0:
            coef[-width:] = np.log(model.prior)
        values, vectors = np.linalg.eigh(model.likeness if self.safeguards else np.eye(members))
        likeness = (vectors * np.maximum(values, 0.05)) @ vectors.T
        return coef, likeness * np.outer(self.spread_, self.spread_), np.zeros(members)

    def _anchor(self, labelled: Examples, coef: np.ndarray, hard: bool) -> np.ndarray:
        """Let the labels set the scale, sign and offset, but not the members' proportions."""
        own = self.owner_ >= 0
        prior = self.prior_ * np.where(np.outer(~own, ~own), 10, 1e-7)
        prior += 4 * np.outer(coef * own, coef * own)
        if self.width_ > 1:
            return fit_classes(self, labelled, coef, prior, gaps=not hard)[0]
        # The members' noise says little about their distance from the truth, so measure that.
        for _ in range(2):
            errors = [residuals(self, batch, coef)[1] for batch in labelled.batches()]
            self.variance_ = max(float(np.mean(tamed(np.concatenate(errors)) ** 2)), 1e-12)
            prior[-1, -1] = 100 * self.variance_
            coef = fit_numbers(self, labelled, coef, prior)[0]
        return coef
