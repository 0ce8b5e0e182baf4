"""The records of the models of open-ended answers."""

from typing import Any

from consensa.methods.candidates import STRIDE, Candidates, CrowdCandidates
from consensa.saving.fields import (
    REAL,
    WHOLE,
    Array,
    Field,
    Record,
    Row,
    Scope,
    Size,
    assign,
    require,
)
from consensa.saving.shared import BY_MEMBER


def _record(kind: type[Candidates], size: Size, **fields: tuple[str, Field]) -> Record:
    def build(attributes: dict[str, Any], scope: Scope) -> Candidates:
        require(0 <= attributes["pending_"][0] < STRIDE, "the pending rows do not fit a stride")
        require(attributes["labels_"] > 0, "no rows stand behind the coefficients")
        return assign(kind(), attributes)

    return Record(
        kind,
        build,
        coefficients=("coef_", Array(size)),
        usual=("usual_", Array("members", dtype=bool)),
        information=("information_", Array(size, size)),
        labels=("labels_", REAL),
        pending=("pending_", Row(rows=WHOLE, gradient=Array(size), hessian=Array(size, size))),
        **fields,
    )


def records(choice: Field) -> dict[str, Record]:
    return {
        "candidates": _record(
            Candidates, lambda scope: 2 * scope["members"] + 1, choice=("choice_", choice)
        ),
        "crowd_candidates": _record(
            CrowdCandidates,
            4,
            choice=("choice_", choice),
            record=("record_", Array(2, "members")),
            skill=("skill_", BY_MEMBER),
            accuracy=("accuracy_", REAL),
        ),
    }
