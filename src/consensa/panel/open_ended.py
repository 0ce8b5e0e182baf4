"""The way in for open-ended answers, and the only place where their texts become codes."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.panel import answers
from consensa.panel.calibration import Calibration, Confidences
from consensa.panel.codebook import UNUSED, Codebook, Replies, Truths, digest
from consensa.panel.columns import as_numpy, is_missing, to_floats
from consensa.panel.containers import is_frame, vector
from consensa.panel.curves import GRADES, KNOTS
from consensa.panel.indexes import check_indexes
from consensa.panel.inputs import read_weights
from consensa.panel.invalid import quote
from consensa.panel.keys import Key, Parser, as_text
from consensa.panel.kinds import Kind, Task
from consensa.panel.outputs import Confident, Output, Scored, count_rows, is_array, labels_of, split
from consensa.panel.placing import confidences_as_numbers, is_matrix
from consensa.panel.schema import Schema
from consensa.panel.view import Panel, Sparse, check_size

# There is a code for each answer on the fullest fitting row, up to this many, so that time grows no
# faster than the answers given. A row with still more distinct ones loses its least supported.
MOST_CANDIDATES = 56
# These further codes leave room for new members, and share the chance that nobody is right.
SPARE_CODES = 8
# A member's lowest confidence moves this much of its vote to the other codes. Its own code keeps
# the most, and self-correction sees less in a change of confidence than in a change of answer.
MOST_DOUBT = 0.4
_LISTS = list, tuple, set, frozenset, np.ndarray


class OpenEnded(Schema):
    """Its classes are the codes of a `Codebook`, and its panels carry theirs."""

    open_ended = True
    key: Key

    def read(self, predictions: Any) -> Panel:
        if isinstance(predictions, Panel):
            return super().read(predictions)
        outputs = _split(predictions, self._kind_of, self.members)
        return self.enter(Codebook.blank(count_rows(outputs), self.width), outputs)

    def read_into(self, codebook: Codebook, predictions: Any, rows: np.ndarray) -> Panel:
        """Further answers about some rows of a batch, whose earlier ones keep their codes."""
        outputs = _split(predictions, self._kind_of, self.members)
        if (length := count_rows(outputs)) != len(rows):
            raise InputError(f"there are {length:,} answers for {len(rows):,} rows.")
        part = Codebook(codebook.digests[rows])
        panel = self.enter(part, outputs)
        codebook.digests[rows] = part.digests
        codebook.replies += [own._replace(rows=rows[own.rows]) for own in part.replies]
        return panel

    def enter(self, codebook: Codebook, outputs: dict[str, Output]) -> Panel:
        given = {name: _replies(name, out) for name, out in outputs.items() if out is not None}
        counts = [len(rows) for rows, _ in given.values()]
        who = np.repeat([self.places.get(name, -1) for name in given], counts)
        rows, texts = map(np.concatenate, zip(*given.values(), strict=True))
        digests = _digests(texts, Parser(self.key).reply)
        answered = digests != UNUSED
        codes = np.full(len(rows), -1)
        codes[answered] = codebook.enter(rows[answered], digests[answered])
        codebook.replies.append(Replies(rows, who, codes, texts))
        parts = np.split(np.where(codes < 0, np.nan, codes), np.cumsum(counts)[:-1])
        coded = {
            name: _with_labels(outputs[name], own) for name, own in zip(given, parts, strict=True)
        }
        return replace(self.assemble(outputs | coded), codebook=codebook)

    def truths(self, y: Any, rows: int) -> Truths:
        if isinstance(y, Truths):
            return y
        given = _truth_lists(y)
        if len(given) != rows:
            raise InputError(f"y has {len(given):,} rows, but the predictions have {rows:,}.")
        texts = _objects([text for own in given for text in own])
        places = np.arange(rows).repeat(list(map(len, given)))
        digests = _digests(texts, Parser(self.key).truth)
        if lost := [text for text in texts[digests == UNUSED] if _says_something(text)]:
            warnings.warn(
                f"The key finds nothing in {len(lost):,} of the labels, such as {quote(lost[0])}, "
                "so they are skipped. It applies to y as it does to the replies.",
                stacklevel=4,
            )
        return Truths(places[digests != UNUSED], digests[digests != UNUSED])

    def are_right(self, texts: np.ndarray, y: Any) -> np.ndarray:
        """Whether each row's text has the key of one of its truths."""
        truths, said = self.truths(y, len(texts)), _digests(texts, Parser(self.key).reply)
        return np.isin(np.arange(len(texts)), truths.rows[said[truths.rows] == truths.digests])

    def has_label(self, y: Any, rows: int) -> np.ndarray:
        return np.isin(np.arange(rows), self.truths(y, rows).rows)

    def read_target(self, y: Any, rows: int) -> np.ndarray:
        raise TypeError("a truth's code depends on its row's answers, so use read_labelled.")

    def read_labelled(self, predictions: Any, y: Any) -> tuple[Panel, np.ndarray]:
        """Of a row's right answers, the target is the one that most members gave. The panel says
        which others are right."""
        panel = self.read(predictions)
        right = panel.own_codebook().right(self.truths(y, len(panel)))
        support = np.ones(right.shape)
        several = np.flatnonzero(right.sum(1) > 1)
        for rows, given in answers.read(panel.take(several)) if len(several) else ():
            np.add.at(support, (several[rows][given.rows], given.values.argmax(0)), 1)
        target = np.where(right.any(1), (right * support).argmax(1), np.nan)
        return panel.with_right(right), target


def read_fit(
    predictions: Any, y: Any, sample_weight: Any, key: Key | None
) -> tuple[Panel, np.ndarray | None, np.ndarray | None]:
    """As `inputs.read_fit`. The panel's calibration is final, since labels have no part in it."""
    assert key is not None
    check_indexes(predictions, y=y, sample_weight=sample_weight)
    outputs = _split(predictions)
    crowd = any(isinstance(output, Sparse) for output in outputs.values())
    check_size(len(outputs), crowd)
    length = count_rows(outputs)
    replies = {name: _replies(name, out) for name, out in outputs.items() if out is not None}
    heard = [rows[[not is_missing(text) for text in texts]] for rows, texts in replies.values()]
    fullest = np.bincount(np.concatenate(heard).clip(0, length)).max(initial=1)
    width = min(fullest, MOST_CANDIDATES) + SPARE_CODES
    stated = [_confidences(output) for output in outputs.values()]
    kinds = tuple(Kind.LABEL if own is None else Kind.CONFIDENCE for own in stated)
    schema = OpenEnded(tuple(outputs), np.arange(width), kinds, _ranking(stated, width, crowd), key)
    panel, target = schema.enter(Codebook.blank(length, width), outputs), None
    _warn_of_unparsed(panel, replies)
    if y is not None:
        panel, target = schema.read_labelled(panel, y)
    return panel, target, read_weights(sample_weight, length)


def _split(
    predictions: Any, kinds: Mapping[str, Kind] | None = None, members: tuple[str, ...] = ()
) -> dict[str, Output]:
    """Lists become objects first, since NumPy would turn True beside 2 into 1."""
    check_indexes(predictions)
    if is_array(predictions):
        array = np.asarray(predictions, object)
        if array.ndim != 2:
            raise InputError(
                "answers must be a mapping from member name to its answers, a data frame, or an "
                "array of shape (rows, members)."
            )
        if members and array.shape[1] != len(members):
            raise InputError(
                f"the array has {array.shape[1]} members, but the blend has {len(members)}. "
                "Pass a mapping from name to answers to leave some out."
            )
        predictions = dict(zip(members or range(array.shape[1]), array.T, strict=True))
    elif isinstance(predictions, Mapping):
        predictions = _as_objects(predictions)
    return split(predictions, Task.CLASSIFICATION, None, kinds, open_ended=True)


def _as_objects(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: _as_objects(part) for name, part in given.items()}
    return _objects(given) if isinstance(given, list | tuple) else given


def _objects(values: Any) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _replies(member: str, output: Output) -> tuple[np.ndarray, np.ndarray]:
    """The rows that a member has a place on, and what it said there."""
    given = labels_of(output)
    if isinstance(given, dict | Scored) or is_matrix(given):
        raise InputError(
            f"member {member!r} must give one answer a row, alone or as a 'label' beside a "
            "'confidence'. For probabilities or scores of classes, use BlendClassifier.",
            member=member,
        )
    texts = as_numpy(vector(given, f"member {member!r}", member)).astype(object, copy=False)
    if not isinstance(output, Sparse):
        return np.arange(len(texts)), texts
    rows = output.rows.astype(np.intp)
    if len(rows) != len(texts) or ((rows < 0) | (rows >= output.length)).any():
        raise InputError(f"member {member!r} needs a row number for each answer.", member=member)
    return rows, texts


def _with_labels(output: Any, labels: np.ndarray) -> Output:
    if isinstance(output, Sparse):
        return replace(output, values=_with_labels(output.values, labels))
    return replace(output, labels=labels) if isinstance(output, Confident) else labels


def _digests(texts: np.ndarray, parse: Callable[[Any], Any]) -> np.ndarray:
    """Each distinct text is parsed once. Other values become text first, since True equals 1."""
    given = [text if type(text) is str else as_text(text) for text in texts.tolist()]
    found = dict.fromkeys(given, UNUSED)
    for text in found:
        if (key := parse(text)) is not None:
            found[text] = digest(key)
    return np.fromiter(map(found.__getitem__, given), np.int64, len(given))


def _says_something(text: Any) -> bool:
    return not is_missing(text) and bool(str(text).strip())


def _truth_lists(y: Any) -> list[Any]:
    if is_frame(y) and len(columns := list(nw.from_native(y, eager_only=True).iter_columns())) == 1:
        y = columns[0]
    if nw.dependencies.is_into_series(y):
        y = nw.from_native(y, series_only=True).to_list()
    if is_frame(y) or isinstance(y, Mapping):
        raise InputError("y must hold, for each row, one answer or a list of those that are right.")
    return [own if isinstance(own, _LISTS) else [own] for own in ([y] if np.isscalar(y) else y)]


def _warn_of_unparsed(panel: Panel, replies: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    """A key that fits none of a member's replies would silence it unnoticed."""
    heard = np.zeros(len(panel.members), bool)
    for _, given in answers.read(panel):
        heard[given.who] = True
    for name in np.array(panel.members)[~heard].tolist():
        for text in filter(_says_something, replies[name][1] if name in replies else ()):
            warnings.warn(
                f"The key finds nothing in any reply of member {name!r}, such as {quote(text)}, "
                "so it counts as never answering.",
                stacklevel=5,
            )
            break


def _confidences(output: Output) -> np.ndarray | None:
    output = output.values if isinstance(output, Sparse) else output
    if not isinstance(output, Confident):
        return None
    values = to_floats(confidences_as_numbers(output.confidences))[0]
    return values[np.isfinite(values)]


def _ranking(stated: list[np.ndarray | None], width: int, shared: bool) -> Calibration | None:
    """Curves that turn a confidence into its rank among the member's at fit, and that into doubt.
    A crowd's members each state too few, so they share a curve."""
    samples = [own for own in stated if own is not None]
    if not samples:
        return None
    confident = np.array([own is not None for own in stated])
    places = np.where(confident, 0 if shared else confident.cumsum() - 1, -1)
    knots, ranks = np.zeros((2, places.max() + 1, KNOTS))
    for j, sample in enumerate([np.concatenate(samples)] if shared else samples):
        ordered = np.sort(sample) if len(sample) else np.zeros(1)
        knots[j] = np.quantile(ordered, np.linspace(0, 1, KNOTS), method="inverted_cdf")
        below, within = (np.searchsorted(ordered, knots[j], side) for side in ("left", "right"))
        ranks[j] = (below + within) / (2 * len(ordered))
    curves = Confidences(
        knots,
        ranks,
        right=(1 - MOST_DOUBT * (1 - ranks))[:, None].repeat(width, 1),
        right_unstated=np.full((len(knots), width), 1 - MOST_DOUBT / 2),
        mistakes=np.full((len(knots), 1, GRADES, width), 1 / width),
        limits=np.tile([-np.inf, np.inf], (len(knots), 1)),
    )
    return Calibration(places, np.full(len(stated), -1), curves, None)
