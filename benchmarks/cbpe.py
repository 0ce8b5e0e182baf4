"""Time NannyML's CBPE on the arrays in a file. It needs an environment of its own, with `nannyml`.

`benchmarks.performance_speed` runs this. It prints the seconds that estimating all members takes.
"""

import os
import sys
import timeit
import warnings

import numpy as np
import pandas as pd

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"  # It would otherwise report each call.
import nannyml  # noqa: E402


def frame(probabilities: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(probabilities).add_prefix("p").assign(said=probabilities.argmax(1))


def fitted(probabilities: np.ndarray, y: np.ndarray, chunk: int) -> object:
    classes = probabilities.shape[1]
    estimator = nannyml.CBPE(
        metrics=["accuracy"],
        y_pred="said",
        y_pred_proba="p1" if classes == 2 else {c: f"p{c}" for c in range(classes)},
        y_true="y",
        problem_type="classification_binary" if classes == 2 else "classification_multiclass",
        chunk_size=chunk,
    )
    return estimator.fit(frame(probabilities).assign(y=y))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    stored = np.load(sys.argv[1])
    old, y, new = stored["old"], stored["y"], stored["new"]
    pairs = [(fitted(old[k], y, new.shape[1]), frame(new[k])) for k in range(len(old))]
    print(min(timeit.repeat(lambda: [own.estimate(rows) for own, rows in pairs], number=1)))
