"""Members that are added to a blend in service, or retrained.

changes       what becomes of the model and the state
kinds         find a new member's kind of output from its first answers
probation     watch a member until its usual behaviour is known
vetting       the plain faults that can be seen meanwhile
relearning    baselines and monitors that take it in
history       the recent rows, on which `performance` scores it from the start
"""

from consensa.membership.changes import add, note_weights, retrain, unlearnt, with_kinds
from consensa.membership.kinds import kinds_in

__all__ = ["add", "kinds_in", "note_weights", "retrain", "unlearnt", "with_kinds"]
