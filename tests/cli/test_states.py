"""State files across runs."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from filelock import FileLock

import consensa


@pytest.fixture
def stream(run, forecasts):
    """A model `m`, and two days of rows. The best member breaks late on the first."""
    forecasts(300).write_csv("train.csv")
    run("fit train.csv --target price -o m")
    rows = forecasts(400, seed=1)
    rows = rows.with_columns(a=pl.when(pl.int_range(400) < 150).then("a").otherwise(0.0))
    rows.head(200).write_csv("day1.csv")
    rows.tail(200).write_csv("day2.csv")
    return rows


def predicted(path):
    return pl.read_csv(path)["prediction"].to_numpy()


def test_two_runs_equal_one(run, stream):
    stream.write_csv("both.csv")
    run("predict m both.csv -o both-out.csv")
    run("predict m day1.csv -o 1.csv --state s")
    run("predict m day2.csv -o 2.csv --state s")
    np.testing.assert_array_equal(
        np.r_[predicted("1.csv"), predicted("2.csv")], predicted("both-out.csv")
    )
    summary = run("health m --state s")
    assert summary["seen"] == 400 and summary["members"]["a"]["status"] != "healthy"


@pytest.mark.parametrize("late", [False, True])
def test_labels_are_learnt_after_predicting(run, stream, late):
    run("predict m day1.csv -o 1.csv --state s", "" if late else "--target price")
    if late:
        run("learn m day1.csv --state s --target price")
    run("predict m day2.csv -o 2.csv --state s")
    members = stream.select(*"abcd")
    live = consensa.load("m").live()
    np.testing.assert_allclose(predicted("1.csv"), live.predict(members[:200]))
    untaught = live.copy().predict(members[200:])
    live.learn(members[:200], stream["price"][:200])
    np.testing.assert_allclose(predicted("2.csv"), live.predict(members[200:]))
    assert not np.array_equal(predicted("2.csv"), untaught)


def test_state_of_another_model_is_refused(run, stream):
    run("predict m day1.csv -o 1.csv --state s")
    run("fit day1.csv --target price -o other")
    assert "another model" in run.error("predict other day2.csv -o 2.csv --state s")
    assert "not a state" in run.error("predict m day2.csv -o 2.csv --state other")
    Path("s").write_bytes(Path("s").read_bytes()[:100])
    assert "error: s" in run.error("predict m day2.csv -o 2.csv --state s")


def test_retire_and_reset(run, stream):
    assert run("retire m b --state s")["members"]["b"]["status"] == "excluded"
    stream.head(100).with_columns(b=pl.col("b") + 5).write_csv("moved.csv")
    stream.head(100).drop("b").write_csv("without.csv")
    Path("t").write_bytes(Path("s").read_bytes())
    run("predict m moved.csv -o 1.csv --state s")
    run("predict m without.csv -o 2.csv --state t")
    np.testing.assert_array_equal(predicted("1.csv"), predicted("2.csv"))
    assert run("reset m b --state s")["members"]["b"]["status"] == "healthy"
    assert "nobody" in run.error("retire m c nobody --state s")


def test_second_run_waits_and_builds_on_the_first(run, stream):
    command = [sys.executable, "-m", "consensa", "predict", "m", "day2.csv", "--state", "s"]
    command += ["-o", "2.csv"]
    with FileLock("s.lock"):
        second = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        while b"Waiting" not in second.stderr.readline():
            assert second.poll() is None
        first = consensa.load("m").live()
        first.predict(stream.select(*"abcd")[:200])
        first.save("s")
    second.communicate()
    assert second.returncode == 0
    assert run("health m --state s")["seen"] == 400


def test_run_killed_while_saving_leaves_the_old_state(run, stream):
    run("predict m day1.csv -o 1.csv --state s")
    before = Path("s").read_bytes()
    dies_at_second_sync = (
        "import os, sys; from consensa.cli import main; calls = iter([int, os._exit]);"
        "os.fsync = lambda _: next(calls)(9); main(sys.argv[1:])"
    )
    arguments = ["predict", "m", "day2.csv", "-o", "2.csv", "--state", "s"]
    assert subprocess.run([sys.executable, "-c", dies_at_second_sync, *arguments]).returncode == 9
    assert Path("s").read_bytes() == before
    run(arguments)
    assert run("health m --state s")["seen"] == 400
