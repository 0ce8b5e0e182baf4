"""The constants that are compiled into the row loops of self-correction."""

WITNESSES = 4
# Columns of `dials`, after one weight for each witness.
CROWD, VOICE, SLOPE, LOW, HIGH, COVER, STEADY, REPEAT, STEP, SILENCE, OUTLIER, DIALS = range(4, 16)
# Columns of `units`.
CENTRE, SCALE, LIMIT, REACH, UNITS = range(5)
# Columns of `state`: the odds of five kinds of fault, and what else is carried between rows.
FLAKY, UNRELATED, FAR, STUCK, SILENT, WEATHER, OUTPUT, DISTANCE, ONSET, PEAK, STATE = range(11)

BINS = 40  # half an octave each; bin 0 stands for no evidence
USUAL_BIN = 14  # where a distance is just what is excused
FIRST_BIN = 2 * 127 - USUAL_BIN  # as a float32 exponent, in half octaves
FLOOR = 0.1  # distances under this share of the usual one are all alike
ONSET_RATE = 3e-6  # the chance on any row that a fault of one kind begins
QUIET = 40 * ONSET_RATE  # a fault is dated from the last row with lower odds
RECOVERY_RATE = 1e-4
FLAKY_RECOVERY_RATE = 1e-7  # lower, since a flaky member looks well for long stretches
