"""Objects and lists in JSON Lines and Parquet, as plain columns."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

import polars as pl

_ROW = "\0row"
_WHOLE = 0.95  # A ranking whose scores sum to less has left classes out.


def made_alike(values: list[Any]) -> list[Any]:
    """JSON values in the shape that most of them have, so that they fit one column.

    One of another shape, such as a service's error message, becomes text, which is no valid answer.
    """
    shapes = Counter(float if type(v) is int else type(v) for v in values if v is not None)
    usual = max(shapes, key=shapes.__getitem__, default=None)
    if usual is dict:
        objects = [value for value in values if isinstance(value, dict)]
        fields = {
            key: made_alike([_field(value, key) for value in values])
            for key in dict.fromkeys(key for each in objects for key in each)
        }
        return [{key: own[row] for key, own in fields.items()} for row in range(len(values))]
    if usual is list:
        return [value if isinstance(value, list) else None for value in values]
    if len(shapes) == 1:
        return values
    return [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]


def with_lists(records: list[Any], wanted: Callable[[str], bool]) -> list[Any]:
    """Under each wanted key that has a list on some line, every value becomes a list of texts."""
    listing = {key for record in records for key in record if isinstance(record[key], list)}
    for key in filter(wanted, listing):
        for record in records:
            values = record[key] if isinstance(record.get(key), list) else [record.get(key)]
            given = (value for value in values if value is not None)
            record[key] = [each if isinstance(each, str) else json.dumps(each) for each in given]
    return records


def _field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else value


def flattened(batch: pl.DataFrame) -> pl.DataFrame:
    """`{"gbm": {"cat": 0.9}}` becomes the column `gbm__cat`, and so does a ranking of classes."""
    while True:
        objects = [name for name, dtype in batch.schema.items() if dtype == pl.Struct]
        lists = [name for name, dtype in batch.schema.items() if dtype == pl.List]
        if objects:
            batch = batch.unnest(objects, separator="__")
        elif (ranked := _without_a_ranking(batch, lists)) is not None:
            batch = ranked
        else:
            return batch


def _without_a_ranking(batch: pl.DataFrame, lists: list[str]) -> pl.DataFrame | None:
    """Hugging Face gives a list of {label, score}, or for zero-shot lists of labels and scores."""
    for name in lists:
        inner = batch[name].head(0).explode().dtype
        twin = name.removesuffix("labels") + "scores"
        if isinstance(inner, pl.Struct) and {"label", "score"} <= inner.to_schema().keys():
            pairs = batch.select(name).with_row_index(_ROW).explode(name).unnest(name)
            return batch.with_columns(_as_object(pairs, batch.height).alias(name))
        if name.endswith("labels") and twin in lists:
            pairs = batch.select(label=name, score=twin).with_row_index(_ROW)
            ranking = _as_object(pairs.explode("label", "score"), batch.height)
            member = name.removesuffix("labels").removesuffix("__") or "scores"
            return batch.drop(name, twin).with_columns(ranking.alias(member))
    return None


def _as_object(pairs: pl.DataFrame, rows: int) -> pl.Series:
    """Each class's probability or, if the ranking is cut short, the best label and its score."""
    pairs = pairs.select(_ROW, "label", "score").drop_nulls()
    totals = pairs.group_by(_ROW).agg(pl.len(), pl.col("score").sum())
    complete = (totals["len"] == pairs["label"].n_unique()) & (totals["len"] > 1)
    if pairs.height and (complete & totals["score"].is_between(_WHOLE, 2 - _WHOLE)).all():
        fields = pairs.pivot("label", index=_ROW, values="score", sort_columns=True)
    else:
        fields = pairs.sort("score", descending=True).unique(_ROW, keep="first")
    every = pl.int_range(rows, dtype=pl.UInt32, eager=True).to_frame(_ROW)
    return every.join(fields, on=_ROW, how="left", maintain_order="left").drop(_ROW).to_struct()
