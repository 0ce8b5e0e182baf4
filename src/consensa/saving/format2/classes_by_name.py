"""The classes of release 0.2.0 that its pickles hold, and how format 2 recorded each.

A record lists its names in the file, each with `=attribute` where the attribute had another name.
This is a fact about that release, and never changes.
"""

_QUADRATIC = "coefficients=coef_ hessian=hessian_ covariance=uncertainty_ tracker=tracker_"
_POOL = (
    f"{_QUADRATIC} prior=prior_ stand_in_weights=mix_ spreads=spread_ loadings=loadings_ "
    "noise=noise_ factor_std=factor_std_"
)
_NUMBERS = (
    "loss=loss_ sizes=sizes_ clip=clip_ nonnegative=nonnegative_ margin=margin_ "
    "step_size=step_size_"
)
_HEDGE = "hedge=hedge_ labelled_rows=labelled_"
_SELECTION = (
    "weights=weights_ error_products=gram_ recent_error_products=recent_ rows=seen_ "
    "mean_weights=mean_weights_ loss=loss_"
)

# The records that stood in the file with their `type`, which is the class's name in snake case.
TYPED = {
    "methods.auto.Auto": "model=model_ choice=choice_",
    "methods.best.Best": _SELECTION,
    "methods.classes.label_crowd.LabelCrowd": (
        f"{_HEDGE} latent_class=latent_ scale=scale_ correction=correction_"
    ),
    "methods.classes.pool.ClassPool": (
        f"{_POOL} {_HEDGE} votes=votes_ hedge_losses=hedge_losses_ least_floor=least_floor_ "
        "only_labels=only_labels_ abstainers=abstainers_ tables=tables_ likelihoods=likelihoods_"
    ),
    "methods.confidence.Confidence": (
        f"solver epochs batch_size learning_rate {_QUADRATIC} gate_hessian=gram_ "
        "typical_confidences=typical_ loss_curve=loss_curve_"
    ),
    "methods.consensus.Consensus": "safeguards model=model_ choice=choice_",
    "methods.greedy.Greedy": f"rounds anchor=anchor_ {_SELECTION}",
    "methods.mean.Mean": "",
    "methods.median.Median": "",
    "methods.numbers.crowd.NumberCrowd": (
        f"{_NUMBERS} workers=workers_ smallest=smallest_ share=share_ margin_rows=margin_rows_"
    ),
    "methods.numbers.pool.NumberPool": (
        f"{_POOL} {_NUMBERS} units=units_ frame=frame_ pro_rata=pro_rata_ variance=variance_"
    ),
    "methods.solvers.factor_crowd.FactorCrowd": (
        "centre=centre_ unit=unit_ label_units=label_units_ sums=sums_ fitted=fitted_ "
        "least_floor=least_floor_ scale=scale_ offsets=offsets_"
    ),
    "methods.trimmed.Trimmed": "share",
    "methods.vote.Vote": "",
}
RECORDS = {
    "engine.intervals.deviations.Ruler": "weights usual_distances=usual leading",
    "engine.intervals.histogram.Histogram": "shares rows",
    "engine.intervals.model.Intervals": "ruler widths errors nonnegative",
    "engine.intervals.widths.Widths": (
        "floors knots absence_coefficients=absence ranges coefficients=coef"
    ),
    "engine.options.Options": "method self_correct trusted loss quantile on_empty random_state",
    "forecast.baseline.Baseline": (
        "series=labels level magnitude noise usual_gaps=usual "
        "usual_gaps_elsewhere=usual_elsewhere reach"
    ),
    "forecast.bias.Bias": "amounts relative",
    "forecast.damping.Damping": "series slope",
    "forecast.floor.Floor": "signed others_signed rests_on_zero",
    "forecast.intervals.ErrorLaw": (
        "least slopes factors known_series=known new_series=new zero_shares=zeros"
    ),
    "forecast.model.Model": (
        "options dated period choice baseline pool biases damping stack width errors floor"
    ),
    "forecast.pooling.Pool": "trim skills",
    "forecast.stacking.Stack": "coefficients",
    "forecast.table.Lookup": "by labels table",
    "health.baseline.Baseline": (
        "units limits outputs=values answered absence label_statistics=truth thresholds"
    ),
    "health.crowd.CrowdBaseline": (
        "units limits peer_weights=voices usual_distance=usual edges likelihood_ratios=ratios"
    ),
    "health.crowd.CrowdMonitor": "rows filter=state hardship",
    "health.incidents.Incident": "stage since reason entered due repair allowance",
    "health.labels.Audit": "sums stride rows until outdated",
    "health.monitor.Monitor": "rows evidence=state window=recent audit incidents",
    "health.repair.Repair": "order scale offset reason",
    "losses.Loss": "name quantile",
    "methods.choice.Choice": "chosen plain_rule gain",
    "methods.classes.latent_class.LatentClass": "counts class_totals=totals votes specialists",
    "methods.solvers.tracker.Tracker": (
        "directions means recent_means=recent stale_means=stale covariances mixture=mix gradient "
        "gradient_energy=energy weight_sums variance rows"
    ),
    "panel.schema.Schema": "members classes kinds calibration",
    "planning.cells.Cells": "groups levels unit edges",
    "planning.chain.Chain": "regret sizes doubts moves chances",
    "planning.dissent.Dissent": "checkers limits rates",
    "planning.plans.Plans": (
        "costs teams cells corrections chain prices dissent auto best_member tradeoff"
    ),
}
# Named tuples, whose places are listed in order, by their names in the file.
TUPLES = {
    "health.baseline.Truth": "errors covariances far",
    "health.outliers.Limits": "stray low high",
    "health.units.Units": "centre scale stretch shift",
    "health.window.Rows": "outputs given numbers",
    "methods.classes.ballots.Evidence": "table offsets",
    "methods.classes.selection.Selection": (
        "served unlabelled_rows labelled_rows labels predicted rightly_predicted"
    ),
    "methods.numbers.pool.Frame": "centre unit low high smallest",
    "methods.numbers.sizes.Sizes": "power floor typical",
    "methods.numbers.units.Units": "scales shifts",
    "panel.calibration.Calibration": "confidence_curve score_curve confidences scores",
    "panel.calibration.Confidences": "knots ranks right right_unstated mistakes limits",
    "panel.calibration.Scores": "knots log_odds offsets limits",
    "planning.plans.Line": "plan cost loss error",
    "planning.plans.Plan": "aim level order",
}
ENUMERATIONS = "health.incidents.Stage", "panel.kinds.Kind"
# These have no record: they are read attribute by attribute, or hold only what can be derived.
OTHERS = (
    "engine.crowd.CrowdModel",
    "engine.crowd.CrowdState",
    "engine.dense.DenseModel",
    "engine.dense.DenseState",
    "ensemble.fitted.FittedMembers",
    "ensemble.readers.ClassReader",
    "ensemble.readers.NumberReader",
    "health.calibration.Calibration",
    "health.distance.Peers",
    "health.evidence.Rules",
    "health.evidence.Scales",
    "health.scan.Scanner",
    "methods.classes.latent_class.Form",
    "panel.classes.ClassIndex",
    "panel.kinds.Task",
    "panel.row.RowReader",
    "panel.stacking.Stacker",
)
# What an attribute was where the fit left it to the class. All others were None.
DEFAULTS = {
    "clip_": float("inf"),
    "frame_": {"centre": 0, "unit": 1, "low": -float("inf"), "high": float("inf"), "smallest": 0},
    "hedge_": 0.0,
    "labelled_": 0.0,
    "label_units_": [1.0, 0.0],
    "least_floor_": 1e-4,
    "loss_": {"name": "squared_error", "quantile": None},
    "margin_": 0.0,
    "margin_rows_": 20,
    "nonnegative_": False,
    "only_labels_": False,
    "pro_rata_": False,
    "scale_": 1.0,
    "sizes_": {"power": 0.0, "floor": 1.0, "typical": 0.0},
    "step_size_": 1.0,
    "variance_": 1.0,
}
