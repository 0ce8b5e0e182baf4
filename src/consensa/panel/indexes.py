"""Pandas objects are combined by position, which is right only if their indexes agree."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.panel.view import Sparse


def check_indexes(predictions: Any, **others: Any) -> None:
    """Refuse pandas objects whose indexes disagree: their rows are not the same rows."""
    if nw.dependencies.get_pandas() is None:
        return
    if isinstance(predictions, Mapping):
        named = {
            f"member {name!r}": output
            for name, output in predictions.items()
            if type(output) not in (np.ndarray, Sparse)
        }
        for owner, output in list(named.items()):
            if isinstance(output, Mapping):
                named |= {f"{owner}, class {name!r},": part for name, part in output.items()}
    else:
        named = {"the predictions": predictions}
    indexed = [
        (owner, value.index)
        for owner, value in (named | others).items()
        if nw.dependencies.is_pandas_series(value) or nw.dependencies.is_pandas_dataframe(value)
    ]
    for owner, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"{owner} and {indexed[0][0]} have different pandas indexes "
                f"({len(index):,} and {len(indexed[0][1]):,} rows). Align them with `.reindex`, "
                "or pass `.to_numpy()` if their rows do match by position."
            )
