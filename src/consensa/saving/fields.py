"""The terms in which the file's schema is stated. Each writes a value, and checks it on reading.

Kernels trust their arrays' shapes, so nothing may get past `read` unchecked. A size is a number, a
name, or a function of the scope. A name takes its size from the first array that has it, and holds
for the rest of that record and for the records inside it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from consensa.methods import Method

Scope = dict[str, Any]
Size = int | str | Callable[[Scope], int]


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


class Field:
    def write(self, value: Any) -> Any:
        raise NotImplementedError

    def read(self, saved: Any, scope: Scope) -> Any:
        raise NotImplementedError


class Plain(Field):
    """A bool, int, float or str, or a member of a `StrEnum`, which is written as its text. JSON
    has no infinity, so that is written as text too."""

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def write(self, value: Any) -> Any:
        value = self.kind(value)
        as_text = isinstance(value, str) or (self.kind is float and math.isinf(value))
        return str(value) if as_text else value

    def read(self, saved: Any, scope: Scope) -> Any:
        value = self.kind(saved)
        require(value == saved or saved in ("inf", "-inf"), f"{saved!r} is no {self.kind.__name__}")
        return value


FLAG, WHOLE, REAL, TEXT = Plain(bool), Plain(int), Plain(float), Plain(str)


class Index(Plain):
    """A place along a named size, such as a member's."""

    def __init__(self, size: str) -> None:
        super().__init__(int)
        self.size = size

    def read(self, saved: Any, scope: Scope) -> int:
        value = super().read(saved, scope)
        require(0 <= value < scope[self.size], f"{value} is not one of the {self.size}")
        return value


class Array(Field):
    """`below` names the size that the values are places in. Floats must be `finite` by default."""

    def __init__(
        self, *shape: Size, dtype: Any = np.float64, below: str | None = None, finite: bool = True
    ) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.below = below
        self.finite = finite

    def write(self, value: Any) -> np.ndarray:
        return np.asarray(value, self.dtype)

    def read(self, saved: Any, scope: Scope) -> np.ndarray:
        require(isinstance(saved, np.ndarray), "it is no array")
        require(saved.dtype.kind == self.dtype.kind, f"it holds {saved.dtype}, not {self.dtype}")
        require(saved.ndim == len(self.shape), f"it has {saved.ndim} axes, not {len(self.shape)}")
        shape = tuple(
            scope.setdefault(size, found) if isinstance(size, str) else _resolve(size, scope)
            for size, found in zip(self.shape, saved.shape, strict=True)
        )
        require(saved.shape == shape, f"its shape is {saved.shape}, not {shape}")
        require(not self.finite or np.isfinite(saved).all(), "not all its values are finite")
        if self.below is not None:
            inside = (saved >= 0) & (saved < scope[self.below])
            require(inside.all(), f"not all its values are among the {self.below}")
        return np.ascontiguousarray(saved, self.dtype)


def _resolve(size: int | Callable[[Scope], int], scope: Scope) -> int:
    return size if isinstance(size, int) else size(scope)


class Optional(Field):
    def __init__(self, field: Field) -> None:
        self.field = field

    def write(self, value: Any) -> Any:
        return None if value is None else self.field.write(value)

    def read(self, saved: Any, scope: Scope) -> Any:
        return None if saved is None else self.field.read(saved, scope)


class Each(Field):
    """Any number of one field, as a tuple."""

    def __init__(self, field: Field) -> None:
        self.field = field

    def write(self, value: Any) -> list[Any]:
        return [self.field.write(each) for each in value]

    def read(self, saved: Any, scope: Scope) -> tuple[Any, ...]:
        require(isinstance(saved, list), "it is no list")
        return tuple(self.field.read(each, dict(scope)) for each in saved)


class Row(Field):
    """A tuple whose places have names in the file."""

    def __init__(self, **fields: Field) -> None:
        self.fields = fields

    def write(self, value: Any) -> dict[str, Any]:
        pairs = zip(self.fields.items(), value, strict=True)
        return {name: field.write(each) for (name, field), each in pairs}

    def read(self, saved: Any, scope: Scope) -> tuple[Any, ...]:
        return tuple(read_entry(saved, name, field, scope) for name, field in self.fields.items())


class Converted(Field):
    """A value that the program keeps in another form than the file does."""

    def __init__(
        self, field: Field, to_file: Callable[[Any], Any], from_file: Callable[[Any], Any]
    ) -> None:
        self.field = field
        self.to_file = to_file
        self.from_file = from_file

    def write(self, value: Any) -> Any:
        return self.field.write(self.to_file(value))

    def read(self, saved: Any, scope: Scope) -> Any:
        return self.from_file(self.field.read(saved, scope))


def by_member(field: Field) -> Field:
    """A dict with something for some of the members."""
    return Converted(Each(Row(member=Index("members"), value=field)), dict.items, dict)


class Record(Field):
    """An object. Each keyword is a name in the file, with the attribute that it stands for and its
    field. Those names are the format: attributes can be renamed, and they cannot.

    `build(attributes, scope)` makes the object, with all that is derived. By default it passes the
    attributes to the constructor.
    """

    def __init__(
        self,
        kind: type,
        build: Callable[[dict[str, Any], Scope], Any] | None = None,
        /,
        **fields: tuple[str, Field],
    ) -> None:
        self.kind = kind
        self.build = build or (lambda attributes, scope: kind(**attributes))
        self.fields = fields

    def write(self, value: Any) -> dict[str, Any]:
        return {
            name: field.write(getattr(value, attribute))
            for name, (attribute, field) in self.fields.items()
        }

    def read(self, saved: Any, scope: Scope) -> Any:
        scope = dict(scope)
        attributes = {
            attribute: read_entry(saved, name, field, scope)
            for name, (attribute, field) in self.fields.items()
        }
        return self.build(attributes, scope)


class OneOf(Field):
    """One of several records, whose keyword stands in the file as `type`. A user's own method has
    no record and stays as it is, which a pickle can hold and a file cannot."""

    def __init__(self, **records: Record) -> None:
        self.records = records

    def write(self, value: Any) -> Any:
        for name, record in self.records.items():
            if type(value) is record.kind:
                return {"type": name} | record.write(value)
        return value

    def read(self, saved: Any, scope: Scope) -> Any:
        if isinstance(saved, Method):
            return saved
        require(saved["type"] in self.records, f"the type {saved['type']!r} is unknown")
        return self.records[saved["type"]].read(saved, scope)


def read_entry(saved: Any, name: str, field: Field, scope: Scope) -> Any:
    """Errors gather the path to what is wrong."""
    require(name in saved, f"{name} is missing")
    try:
        return field.read(saved[name], scope)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name}: {error}") from error


def assign(target: Any, attributes: dict[str, Any]) -> Any:
    vars(target).update(attributes)
    return target
