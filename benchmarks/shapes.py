"""Generated members that give numbers, in shapes that public panels lack."""

import numpy as np

SHAPES = {
    "sizes": "Errors of a few percent, on sizes that span six powers of ten",
    "both signs": "Profits and losses of such sizes",
    "many zeros": "Intermittent demand",
    "heavy tails": "Members with Student's t errors, of 1.5 degrees of freedom",
    "weak signal": "Returns, which the members can barely predict",
    "biased": "Temperatures in kelvin, with steady biases",
    "drifting biases": "Biases that follow random walks",
    "many members": "120 members in four families",
    "shared error": "Five members that share an error, and two that do not",
    "crowd": "60 workers on rows of mixed sizes, four to a row",
}


def draw(shape, rows, seed=0):
    """Answers, the truth, and each row's size."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(rows, 5)) * [0.1, 0.1, 0.15, 0.2, 0.25]
    size = rng.lognormal(4, 2.5, rows)
    signal = rng.normal(size=rows)
    match shape:
        case "sizes":
            X = size[:, None] * np.exp(noise) * [0.9, 0.95, 1, 1.05, 1]
            return X, size * rng.lognormal(0, 0.1, rows), size
        case "both signs":
            X = size[:, None] * (signal[:, None] + 3 * noise)
            return X, size * (signal + 0.2 * rng.normal(size=rows)), size
        case "many zeros":
            rate = rng.lognormal(-1, 1.5, rows)
            X = np.round(rate[:, None] * np.exp(3 * noise), 1)
            return X, rng.poisson(rate).astype(float), np.sqrt(rate + 0.3)
        case "heavy tails":
            X = 100 + 5 * signal[:, None] + rng.standard_t(1.5, (rows, 5))
            return X.clip(0), 100 + 5 * signal + rng.normal(size=rows), np.ones(rows)
        case "weak signal":
            X = 0.002 * signal[:, None] + 0.02 * noise
            return X, 0.002 * signal + 0.01 * rng.standard_t(3, rows), np.ones(rows)
        case "biased":
            y = 280 + 8 * signal
            return y[:, None] + 8 * noise + [1, 0.5, 2, -0.5, 1], y, np.ones(rows)
        case "drifting biases":
            y = 100 + 10 * signal
            return (
                y[:, None] + 15 * noise + rng.normal(0, 0.06, (rows, 5)).cumsum(0),
                y,
                np.ones(rows),
            )
        case "many members":
            shared = rng.normal(size=(rows, 4)).repeat(30, 1)
            own = rng.normal(size=(rows, 120)) * np.resize([0.4, 0.8, 1.2], 120)
            return signal[:, None] + 0.3 * shared + own, signal, np.ones(rows)
        case "shared error":
            X = signal[:, None] + 0.4 * rng.normal(size=(rows, 1)) + noise
            X = np.c_[X, signal[:, None] + rng.normal(0, 0.5, (rows, 2))]
            return X, signal + 0.2 * rng.normal(size=rows), np.ones(rows)
        case "crowd":
            X = size[:, None] * rng.lognormal(0, np.resize([0.05, 0.3], 60), (rows, 60))
            X[rng.random(X.shape).argsort(1) >= 4] = np.nan
            return X, size * rng.lognormal(0, 0.05, rows), size
