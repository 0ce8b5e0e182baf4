"""The model of classes that `auto` and `consensus` share. They differ in how they fit it."""

import numpy as np

from consensa.methods.classes import pooling
from consensa.methods.solvers import kernels
from consensa.methods.solvers.pool import Pool

MOST_OFFSETS = 100  # past this many classes, too few rows stand behind each class's offset
OFFSET_VARIANCE = 0.05  # of the prior


class ClassPool(Pool):
    """Where the table `T_k` corrects the confusions that are a member's own::

        softmax(b + sum_k u_k log(p_k + 0.0001) + v_k sqrt(p_k) + (s_k T_k + t_k T) @ sqrt(p_k))

    `T` is the sum of the tables, and `t` is zero until a member takes over from one that is out.

    `coef_` holds `u`, `v`, then `s`, `t` and `b` where they exist.
    """

    precision = np.float32

    tables_: np.ndarray  # laid out for `pooling.pool`, with `T` last; empty if there are none
    likelihoods_: np.ndarray | None = None  # (members, class, label); they replace hard labels

    def __init__(self, members: int, width: int, tables: bool = False) -> None:
        offsets = width if width <= MOST_OFFSETS else 0
        super().__init__(members, per_member=4 if tables else 2, offsets=offsets)
        self.width_ = width
        self.tables_ = np.zeros(((members + 1) * tables, width, width + -width % 5), np.float32)

    @property
    def own_tables(self) -> np.ndarray:
        """(members, class given, class scored), or empty."""
        return self.tables_[:-1, :, : self.width_]

    def set_tables(self, tables: np.ndarray) -> None:
        self.own_tables[:] = tables
        self.tables_[-1] = self.tables_[:-1].sum(0)

    def set_prior(self, typical: np.ndarray, freedom: np.ndarray) -> None:
        """The figures were chosen on held-out public data."""
        own = np.diag(freedom**2)
        either = own + len(typical) * np.outer(typical, typical)
        blocks = [either / 30, either / 2.5]
        if len(self.tables_):
            blocks += [0.3 * own + 0.1, 0.1 * own]
        self.lay_prior(blocks, OFFSET_VARIANCE)

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        pooling.pool(self._read(block), *self.subset_weights(used), self.tables_, out)

    def features(self, block: np.ndarray) -> np.ndarray:
        """What `u` and `v` multiply, (2, members, classes, rows)."""
        return pooling.pool_features(self._read(block))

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
        parts = [self.with_tables(self.features(block))]
        if self.owner_[-1] < 0:
            parts.append(np.broadcast_to(np.eye(width)[..., None], (width, width, rows)))
        return self._stand_in(np.concatenate(parts), used), np.zeros((width, rows))

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return self._influence(self.row_weights(used))

    def _influence(self, weights: np.ndarray) -> np.ndarray:
        members = len(self.mix_)
        # A square root moves about an eighth as far as the logarithm does.
        return (weights[:members] + weights[members : 2 * members] / 8) * self.spread_[:, None]
