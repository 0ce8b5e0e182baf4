"""The model of classes that `auto` and `consensus` share. They differ in how they fit it."""

import numpy as np

from consensa._utils.order import median
from consensa.losses import true_probability
from consensa.methods.classes import floor, hedging, pooling
from consensa.methods.examples import Batch
from consensa.methods.solvers import kernels
from consensa.methods.solvers.pool import Pool
from consensa.stats.logistic import MOST_OFFSETS

# The prior variances of a member's `u` and `v`, and of a class's offset. Members are roughly
# calibrated already, so little is allowed. They gave the lowest log-loss on held-out public data.
LOG_VARIANCE, ROOT_VARIANCE, OFFSET_VARIANCE = 1 / 30, 0.4, 0.05
# Likewise of a member's `s`, of all of them together, and of its `t`. Only `learn` and subsets of
# the members move these.
TABLE_VARIANCE, ALL_TABLES_VARIANCE, TAKEOVER_VARIANCE = 0.3, 0.1, 0.1
# Subsets are solved under this share of the prior's precision, since members must move further than
# usual to make up for others.
SUBSET_PRIOR = 0.1


class ClassPool(Pool):
    """A logarithmic opinion pool of the members' probabilities `p_k`, in which square roots
    recalibrate each member and a table `T_k` corrects the confusions that are its own::

        softmax(b + sum_k u_k log(p_k + floor) + v_k sqrt(p_k) + (s_k T_k + t_k T) @ sqrt(p_k))

    `T` is the sum of the tables, and `t` is zero until a member takes over from one that is out.
    An abstention is a `p_k` of zeros. The share `hedge_` of the result is the plain mean or vote.
    Below `floor.edge`, a class's probability follows the members' one for one.

    `coef_` holds `u`, `v`, then `s`, `t` and `b` where they exist.

    Genest and Zidek, "Combining probability distributions". The tables are like those of Kull and
    others, "Beyond temperature scaling".
    """

    precision = np.float32

    tables_: np.ndarray  # `own_tables` and then `T`, padded as files store them; or empty
    likelihoods_: np.ndarray | None = None  # (members, class, label); they replace hard labels
    abstainers_: np.ndarray | None = None  # the members whose silence is an answer, if any
    least_floor_ = floor.FLOOR
    hedge_ = 0.0
    hedge_losses_: np.ndarray | None = None  # for `hedging.follow`
    labelled_ = 0.0  # rows, at fitting
    only_labels_ = False

    def __init__(self, members: int, width: int, tables: bool = False) -> None:
        self.width_ = width
        self.mix_ = np.full(members, 1 / members)
        self.votes_ = np.ones(members)  # in the plain rule; next to none for a useless member
        self.lay_out(members, tables)

    def lay_out(self, members: int, tables: bool) -> None:
        width = self.width_
        owners = np.tile(np.arange(members), 4 if tables else 2)
        self.owner_ = np.r_[owners, np.full(width * self.has_offsets, -1)]
        self.tables_ = np.zeros(((members + 1) * tables, width, width + -width % 5), np.float32)

    @property
    def has_offsets(self) -> bool:
        return self.width_ <= MOST_OFFSETS

    @property
    def own_tables(self) -> np.ndarray:
        """(members, class given, class scored), or empty."""
        return self.tables_[:-1, :, : self.width_]

    def set_tables(self, tables: np.ndarray) -> None:
        self.own_tables[:] = tables
        self.tables_[-1] = self.tables_[:-1].sum(0)

    def set_prior(self, typical: np.ndarray, freedom: np.ndarray) -> None:
        """How far coefficients may stray. `typical` weights add up to one, and a member with little
        `freedom` stays at its own."""
        own = np.diag(freedom**2)
        either = own + len(typical) * np.outer(typical, typical)
        blocks = [LOG_VARIANCE * either, ROOT_VARIANCE * either]
        if len(self.tables_):
            blocks += [TABLE_VARIANCE * own + ALL_TABLES_VARIANCE, TAKEOVER_VARIANCE * own]
        self.prior_ = np.eye(len(self.owner_)) * OFFSET_VARIANCE
        for j, block in enumerate(blocks):
            span = slice(j * len(own), (j + 1) * len(own))
            self.prior_[span, span] = block

    def centre_prior(self, weights: np.ndarray) -> None:
        """Set the prior around weights that were found without labels."""
        sizes = np.abs(weights) + 1e-12
        self.mix_ = sizes / sizes.sum() + 1e-9
        too_wide = np.maximum(self.spread_ / (2 * median(self.spread_) + 1e-300), 1)
        self.set_prior(sizes / sizes.sum(), 1 / too_wide)

    def set_posterior(self, coef: np.ndarray, hessian: np.ndarray, labelled: float = 1.0) -> None:
        """Take fitted coefficients, and the Hessian of rows of which this share had labels."""
        precision = np.linalg.inv(self.prior_)
        self.set_hessian(hessian + SUBSET_PRIOR * precision)
        self.uncertainty_ = np.linalg.inv(labelled * hessian + precision)
        self.adopt(coef)

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        weights, which = self.subset_weights(used)
        edge = floor.edge(self.labelled_)
        pooling.pool(
            self._read(block),
            block,
            np.ascontiguousarray(used),
            self.votes_,
            weights,
            which,
            self.tables_,
            (self.least_floor_, edge, self.hedge_, float(self.only_labels_)),
            out,
        )

    def plain_chances(self, batch: Batch) -> np.ndarray:
        """The plain rule's probability of each row's class."""
        totals = np.tensordot(self.votes_, batch.block, 1).T + self.only_labels_ / self.width_
        return true_probability(batch.target, totals) / totals.sum(1)

    def _review(self, batch: Batch, results: np.ndarray) -> None:
        if self.hedge_losses_ is None and not self.hedge_:
            return
        chances = results, self.plain_chances(batch)
        self.hedge_, self.hedge_losses_ = hedging.follow(
            self.hedge_, self.hedge_losses_, *chances, batch.weight
        )

    def features(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        """What `u` and `v` multiply, (2, members, classes, rows)."""
        features = np.empty((2, *block.shape), np.float32)
        used = np.ascontiguousarray(used)
        pooling.fill_features(self._read(block), used, self.votes_, self.least_floor_, features)
        return features

    def with_tables(self, features: np.ndarray) -> np.ndarray:
        """What all the members' coefficients multiply, (coefficients, classes, rows)."""
        if len(self.tables_):
            tables = self.tables_[..., : self.width_].swapaxes(1, 2)
            roots = features[1]
            features = np.concatenate([features, [tables[:-1] @ roots, tables[-1] @ roots]])
        return features.reshape(-1, *features.shape[2:])

    def _read(self, block: np.ndarray) -> np.ndarray:
        """The probabilities that are pooled."""
        return block if self.likelihoods_ is None else kernels.look_up(block, self.likelihoods_)

    def _linearise(
        self, block: np.ndarray, used: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        _, width, rows = block.shape
        parts = [self.with_tables(self.features(block, used))]
        if self.has_offsets:
            parts.append(np.broadcast_to(np.eye(width)[..., None], (width, width, rows)))
        return self._stand_in(np.concatenate(parts), used), np.zeros((width, rows))

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        heard = used if self.abstainers_ is None else used | self.abstainers_[:, None]
        return self._hedged(
            self._influence(self.row_weights(heard)) * used, used * self.votes_[:, None]
        )

    def adopt(self, coef: np.ndarray) -> None:
        super().adopt(coef)
        self.weights_ = self._hedged(self.weights_, self.votes_)

    def _hedged(self, parts: np.ndarray, votes: np.ndarray) -> np.ndarray:
        if not self.hedge_:
            return parts
        parts = np.abs(parts) / (np.abs(parts).sum(0) + 1e-300)
        return (1 - self.hedge_) * parts + self.hedge_ * votes / votes.sum(0)

    def _influence(self, weights: np.ndarray) -> np.ndarray:
        members = len(self.mix_)
        # A square root moves about an eighth as far as the logarithm does.
        return (weights[:members] + weights[members : 2 * members] / 8) * self.spread_[:, None]
