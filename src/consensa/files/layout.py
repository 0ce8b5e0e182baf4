"""From the paths on the command line to tables, in whichever layout the files have."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from consensa.errors import InputError
from consensa.files import joined, labels, long, names, paths, wide
from consensa.files.options import Options
from consensa.files.source import Source
from consensa.files.table import Table


class Files:
    """The user's files. `members` are a fitted model's, by which a lone member's file is known."""

    def __init__(
        self, arguments: Sequence[str], options: Options, members: Sequence[str] = ()
    ) -> None:
        self.options = options
        given = [pair for argument in arguments for pair in paths.expand(argument)]
        truth = options.labels
        # A pattern such as *.csv takes in the file of labels too.
        given = [pair for pair in given if not (truth and pair[1].samefile(truth))] or given
        keyed = bool(options.id or options.long)
        self.sources = {
            member: Source(path, options, keyed) for member, path in _named(given).items()
        }
        self.paths = [path for _, path in given] + ([truth] if truth else [])
        if options.long and len(given) > 1:
            raise InputError("--long reads one file; put all the answers in it")
        if options.long and options.id:
            raise InputError("leave out --id: with --long, the id is the first of its columns")
        member, self._first = next(iter(self.sources.items()))
        self.joined = not options.long and (len(given) > 1 or given[0][0] is not None)
        if not options.long and not self.joined and names.find(member, members):
            columns = next(self._first.batches()).columns
            self.joined = not any(names.find(names.split(c)[0], members) for c in columns)

    def count(self) -> int | None:
        """How many rows `batches` will give, if that is known beforehand."""
        return None if self.joined or self.options.long else self._first.count()

    def whole(self) -> Table:
        (table,) = self._tables(streamed=False)
        return table

    def batches(self) -> Iterator[Table]:
        """A wide file comes in pieces; the other layouts cannot be lined up until all is read."""
        return self._tables(streamed=True)

    def _tables(self, streamed: bool) -> Iterator[Table]:
        if self.options.long:
            tables = iter([long.table(self._first, self.options)])
        elif self.joined:
            tables = iter([joined.table(self.sources, self.options)])
        else:
            frames = self._first.batches() if streamed else [self._first.read()]
            tables = wide.tables(self._first, frames, self.options)
        for table in labels.labelled(tables, self.options) if self.options.labels else tables:
            table.notes += [note for source in self.sources.values() for note in source.notes]
            yield table


def _named(given: list[tuple[str | None, Path]]) -> dict[str, Path]:
    """A file's member is its stem or, where stems repeat (gbm/oof.csv, rf/oof.csv), its folder."""
    stems = Counter(paths.stem(path) for name, path in given if name is None)
    members: dict[str, Path] = {}
    for name, path in given:
        stem = paths.stem(path)
        member = name or (stem if stems[stem] == 1 else path.absolute().parent.name)
        if member in members:
            raise InputError(
                f"{members[member]} and {path} would be the same member; give each file once, "
                "or name them as NAME=FILE"
            )
        members[member] = path
    return members
