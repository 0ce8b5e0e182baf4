"""The demo as a service: simulated traffic, in which members break and are mended."""

import itertools
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from consensa.blend import BlendClassifier
from consensa.cli import demo, serve
from consensa.cli.terminal import say
from consensa.store import SharedLive

ROWS, PAUSE = 50, 0.25  # Batches of so many rows come so many seconds apart.
LABELLED = 5  # of a batch's rows
# Each spell has its length in batches, the member that is broken, and how. They repeat for ever.
SPELLS = (
    (24, None, "Every member is sound."),
    (160, "neighbours", "neighbours now answers about the wrong rows."),
    (80, None, "neighbours has been mended."),
    (160, "logistic", "logistic now sends its classes in the wrong order."),
    (40, None, "logistic has been mended."),
)
_FAULTY_AXIS = {"neighbours": 0, "logistic": 1}


def run(port: int) -> None:
    http = serve.server()
    settings = http.Settings("consensa demo", port=port)
    tokens = http.Tokens.for_host(settings.host)
    say("Training five models on scikit-learn's handwritten digits")
    fitted, y, outputs, truth = demo.predictions()
    blend = BlendClassifier().fit(fitted, y)
    with tempfile.TemporaryDirectory() as folder:
        live = SharedLive(blend.live(), Path(folder, "demo.db"))
        http.run_stream(live, settings, tokens, _traffic(live, outputs, truth))


@contextmanager
def _traffic(live: SharedLive, outputs: demo.Outputs, truth: np.ndarray) -> Iterator[None]:
    stop = threading.Event()
    sender = threading.Thread(target=_send, args=(live, outputs, truth, stop), daemon=True)
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()


def _send(
    live: SharedLive, outputs: demo.Outputs, truth: np.ndarray, stop: threading.Event
) -> None:
    rng = np.random.default_rng(0)
    for batches, broken, news in itertools.cycle(SPELLS):
        say(f"Simulation: {news}")
        for _ in range(batches):
            rows = rng.integers(len(truth), size=ROWS)
            batch = {name: output[rows] for name, output in outputs.items()}
            if broken is not None:
                batch[broken] = np.roll(batch[broken], 1, axis=_FAULTY_AXIS[broken])
            with live.naming(None) as named:
                live.predict(batch)
            live.learn(ids=named.ids[:LABELLED], y=truth[rows[:LABELLED]])
            if stop.wait(PAUSE):
                return
