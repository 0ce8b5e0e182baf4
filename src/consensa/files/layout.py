"""From the paths on the command line to tables, in whichever layout the files have."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from consensa.errors import InputError
from consensa.files import joined, long, names, paths, stages, wide
from consensa.files.labels import Labels
from consensa.files.options import Fitted, Options
from consensa.files.source import Source
from consensa.files.table import Table
from consensa.panel.names import split_header


class Files:
    """The user's files."""

    def __init__(
        self, arguments: Sequence[str], options: Options, fitted: Fitted | None = None
    ) -> None:
        self.options = options
        given = [pair for argument in arguments for pair in paths.expand(argument)]
        truth = options.labels
        # A pattern such as *.csv takes in the file of labels too.
        given = [pair for pair in given if not (truth and pair[1].samefile(truth))] or given
        if options.long and len(given) > 1:
            raise InputError("--long reads one file; put all the answers in it")
        if options.long and options.id:
            raise InputError("leave out --id: with --long, the id is the first of its columns")
        if options.confidence and not options.long:
            raise InputError(
                "--confidence goes with --long; in a wide file, use MEMBER__confidence"
            )
        keyed = bool(options.id or options.long)
        self.sources = {name: Source(path, options, keyed) for name, path in _named(given).items()}
        self.paths = [path for _, path in given] + ([truth] if truth else [])
        self._first = next(iter(self.sources.values()))
        fitted = fitted or Fitted()
        members = stages.members_of(self.sources, fitted.kinds)
        kinds = {name: fitted.kinds[member] for name, member in members.items()}
        self._by_file = replace(fitted, kinds=kinds)
        self.joined = not options.long and (len(given) > 1 or given[0][0] is not None)
        if members and not options.long and not self.joined:
            # One file that is named like a member is that member's, unless it is a wide table.
            headers = next(self._first.batches()).columns
            self.joined = not any(
                names.find(split_header(name)[0], fitted.kinds) for name in headers
            )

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
        options = self.options
        labels = Labels(options.labels, options) if options.labels else None
        tables: Iterable[Table]
        if self.joined:
            tables = [joined.table(self.sources, options, labels, self._by_file)]
        elif options.long:
            tables = [long.table(self._first, options)]
        else:
            frames = self._first.batches() if streamed else [self._first.read()]
            tables = wide.tables(self._first, frames, options)
        for table in labels.attached(tables) if labels and not self.joined else tables:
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
    by_hand = {name for name, _ in given}
    if twins := stages.twins([member for member in members if member not in by_hand]):
        raise InputError(
            f"{members[twins[0]]} and {members[twins[1]]} look like one member's predictions for "
            "two sets of rows; give one set to fit and the other to predict or, if they are two "
            "members, name them as NAME=FILE"
        )
    return members
