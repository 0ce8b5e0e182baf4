"""What is predicted, and what kind of output each member gives."""

from enum import StrEnum


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class Kind(StrEnum):
    """The values are those of the saved format."""

    NUMBER = "number"
    PROBABILITIES = "probabilities"
    LABEL = "label"

    @property
    def task(self) -> Task:
        return Task.REGRESSION if self is Kind.NUMBER else Task.CLASSIFICATION
