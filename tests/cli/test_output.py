"""What is written, and what writing leaves alone."""

import csv
import os
import stat
from pathlib import Path

import polars as pl
import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="needs owners, modes and named pipes")


def test_nothing_is_written_over_an_input(run, forecasts):
    forecasts().write_csv("in.csv")
    forecasts().select("id", "price").write_csv("truth.csv")
    run("fit in.csv --target price -o m")
    Path("link.csv").symlink_to("in.csv")
    os.link("in.csv", "hard.csv")
    for command in (
        "combine in.csv -o ./in.csv",
        "combine in.csv -o link.csv",
        "combine in.csv -o hard.csv",
        "combine in.csv --labels truth.csv -o truth.csv",
        "fit in.csv -o in.csv",
        "predict m in.csv -o in.csv",
        "predict m in.csv -o out.csv --state m",
        "predict m in.csv -o out.csv --state out.csv",
        "report m in.csv -o m",
    ):
        assert "also an input" in run.error(command)


def test_ids_join_back_and_formulas_stay_text(run, votes):
    plain = ["@x", "-a_B.9-", "+5", "-1.5e3", "plain"]
    risky = ["=A1", "-1+1", "@SUM(A1)", "+cmd|x", "-a b"]
    ids = [*plain, *risky, *map(str, range(50))]
    table = votes(("=cmd()", "-1", "+x"), 60).with_columns(id=pl.Series(ids))
    table.rename({"id": "=key"}).write_csv("in.csv")
    summary = run("combine in.csv --id =key --target kind -o out.csv")
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header[0] == "'=key"
    assert [row[0] for row in rows[:10]] == plain + [f"'{text}" for text in risky]
    assert {row[1] for row in rows} == {"'=cmd()", "-1", "'+x"}
    changed = Path("out.csv").read_text().count("'")
    assert any("apostrophe" in note and note.endswith(f": {changed}") for note in summary["notes"])

    run("combine in.csv --id =key --target kind -o out.jsonl")
    exact = pl.read_ndjson("out.jsonl")
    assert exact["=key"].to_list() == ids
    assert set(exact["prediction"]) == {"=cmd()", "-1", "+x"}


def test_a_submission_has_the_id_and_one_column(run, chances):
    chances(("no", "yes")).write_csv("in.csv")
    run("fit in.csv --target kind -o m")
    run("predict m in.csv -o all.csv")
    everything = pl.read_csv("all.csv")
    for option, column in (("Won", "prediction"), ("Won=proba__yes", "proba__yes")):
        run("predict m in.csv -o out.csv --submission", option)
        assert pl.read_csv("out.csv").equals(everything.select("id", Won=column))
    assert "proba__no, proba__yes" in run.error("predict m in.csv -o out.csv --submission Won=p")
    assert "'id'" in run.error("predict m in.csv -o out.csv --submission id")


@posix
@pytest.mark.parametrize("command", ["combine -o out.csv", "combine -o out.parquet", "fit -o m"])
def test_the_owner_and_mode_of_the_old_file_are_kept(run, forecasts, command):
    forecasts().write_csv("in.csv")
    output = Path(command.split()[-1])
    output.touch()
    output.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(output, 1234, 5678)
    old = output.stat()
    run(command, "in.csv --method mean")
    new = output.stat()
    assert new.st_size > 0
    assert (new.st_uid, new.st_gid, new.st_mode) == (old.st_uid, old.st_gid, old.st_mode)


@posix
@pytest.mark.parametrize("name", ["pipe", "pipe.csv"])
def test_a_pipe_is_written_to_and_stays_a_pipe(run, forecasts, name):
    forecasts().write_csv("in.csv")
    run("combine in.csv --method mean -o file.csv")
    os.mkfifo(name)
    with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        run("combine in.csv --method mean -o", name)
        assert reader.read() == Path("file.csv").read_bytes()
    assert stat.S_ISFIFO(os.stat(name).st_mode)
