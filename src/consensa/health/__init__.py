"""Who is broken, since when, and how to repair it. Nothing here knows a method.

Every row is measured, and only an alarm or a due review stops for a decision:

    units, outliers          put outputs on one scale, and drop wild numbers
    distance, evidence       compare each member with its peers, and weigh the evidence of a change
    cusum, scan              the cumulative sum, and the kernel that takes rows through all of these
    baseline, calibration    what is normal, and what each distance says, from the fitting rows
    likelihood, rules        the evidence of each distance, and of silence and repeats

A review weighs the hypotheses of which members are sound. `hypotheses` states that model:

    window                   the last rows
    camps, shift, labels     who agrees with whom, whose outputs have moved, and who is accurate
    comparison               whether a member that strays may know something
    repair, trials           faults that can be undone, and when to believe that one was
    review                   the steps of one review
    incidents, status        the verdict on a member, and what users are told of it
    monitor, crowd           the state of a stream
"""

from consensa.health.baseline import Baseline
from consensa.health.monitor import Monitor
from consensa.health.status import CAUSES, STATUSES, Health, Log

__all__ = ["CAUSES", "STATUSES", "Health", "Log", "Baseline", "Monitor"]
