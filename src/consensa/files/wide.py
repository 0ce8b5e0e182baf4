"""The wide layout: one file, a row for each item, columns for each member."""

from collections.abc import Iterable, Iterator

import polars as pl

from consensa.files import ids
from consensa.files.options import Options
from consensa.files.source import Source
from consensa.files.table import ROLES, Sheet, Table


def tables(source: Source, frames: Iterable[pl.DataFrame], options: Options) -> Iterator[Table]:
    """A table for each frame. A duplicate id is refused after the last."""
    duplicates = ids.Duplicates()
    for frame in frames:
        sheet = Sheet(source, frame, options)
        table = Table(frame.height, ids.cleaned(sheet.claim_ids()), [], is_wide=True)
        if table.ids:
            duplicates.add(table.ids)
        for role in ROLES:
            name = getattr(options, role)
            if name and (not options.labels or sheet.has(name)):
                setattr(table, role, sheet.claim(name, f"--{role}"))
        table.columns = sheet.rest()
        yield table
    duplicates.refuse(lambda: (Sheet(source, f, options).claim_ids() for f in source.batches()))
