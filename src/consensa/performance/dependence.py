"""How much less rows say when each is like the last."""

import numpy as np

# An estimated correlation time is itself uncertain, and too short a one raises false alarms. So its
# excess over that of independent rows counts this many times.
CAUTION = 1.5


def correlation_time(series: np.ndarray) -> float:
    """The factor by which correlation between rows raises the variance of their mean.

    It is `1 + 2 * sum(rho_k)`, with the autocorrelations `rho` pooled over the lines of `series`,
    (lines, rows), and summed until a pair of neighbouring ones is no longer positive.

    Geyer, "Practical Markov chain Monte Carlo", the initial positive sequence.
    """
    rows = series.shape[1]
    spectrum = np.abs(np.fft.rfft(series - series.mean(1, keepdims=True), 2 * rows)) ** 2
    covariances = np.fft.irfft(spectrum.sum(0))[: rows - rows % 2]
    if rows < 2 or not covariances[0] > 0:
        return 1.0
    pairs = covariances.reshape(-1, 2).sum(1) / covariances[0]
    time = 2 * pairs[np.minimum.accumulate(pairs) > 0].sum() - 1
    return 1 + CAUTION * max(float(time) - 1, 0)
