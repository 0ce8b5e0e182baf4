"""What is predicted, and what kind of output each member gives."""

from enum import StrEnum


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class Kind(StrEnum):
    """The values are those of the saved format."""

    NUMBER = "number"
    PROBABILITIES = "probabilities"
    FIRST_PROBABILITY = "first_probability"  # of two classes, a lone column is the first's
    LABEL = "label"
    CONFIDENCE = "confidence"  # a label with the member's own confidence in it, on any scale
    SCORE = "score"  # a margin, logit, rank or rating

    @property
    def task(self) -> Task:
        return Task.REGRESSION if self is Kind.NUMBER else Task.CLASSIFICATION

    @property
    def is_calibrated(self) -> bool:
        """Whether it becomes probabilities only by what a fit finds it to be worth."""
        return self in (Kind.CONFIDENCE, Kind.SCORE)
