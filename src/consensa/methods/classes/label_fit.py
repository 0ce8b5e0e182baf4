"""Fit hard labels: the vote, and as much of a latent class model as the data bear out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from consensa.methods.choice import Choice
from consensa.methods.classes import holdout, label_stack, latent_class, repeats, selection, voters
from consensa.methods.classes.ballots import Ballots, Evidence, weighted_sum
from consensa.methods.classes.dependence import Pairs
from consensa.methods.classes.latent_class import Form, LatentClass
from consensa.methods.examples import Examples
from consensa.methods.solvers.scores import softmax_rows

# The answers, and the rows times classes, that a fit reads. A crowd has more members to learn of.
MOST_ANSWERS = {"dense": 1e6, "crowd": 3e6}
MOST_SCORES = {"dense": 2e6, "crowd": 1e7}

RULE_ACCURACY = 0.75  # agreement cannot measure it

# These were chosen on public crowds, judges and services, and on simulated ones.
MARGIN = 2.0  # standard errors of held-out likelihood; beliefs were fitted on those rows too
MISFITS = 0.05, 0.13  # over the model's gain; from the first to the second, its trust falls to none
OVERTURNED = 0.05, 0.15  # of the rows; so does it as it overrules all the members on more
# Tables take confusions that members share for classes, so they give way to accuracies as an
# answer's worth beside an independent one falls.
WORTHS, ACCURACIES_SHARES = (0.55, 0.95), (0.9, 0.1)
# Errors that all members share cannot be seen. So the model's log-odds are shrunk, and the vote has
# a share in the result: with no trust in the model, with all, and with independence shown as well.
BOLDNESS = 0.7, 0.9
HEDGES = 0.7, 0.3, 0.08


class LabelFit(NamedTuple):
    evidence: Evidence
    hedge: float
    choice: Choice
    model: LatentClass  # with the members' own tables, whether or not they were chosen
    scale: float  # how far that model's evidence can be taken at its word
    labelled: float  # the rows that the choice rests on


def fit(examples: Examples, folds: np.ndarray, safeguards: bool) -> LabelFit:
    """Without `safeguards`, copies vote in full and a misfit is ignored."""
    chosen, weight = repeats.draw(examples.weight, _most_rows(examples), examples.seed)
    examples, folds = repeats.take(examples, chosen, weight), folds[chosen]
    ballots, target, weight = Ballots.read(examples), examples.target, examples.weight
    specialists, mostly_rules = voters.specialists(ballots, weight, examples.crowd)
    pairs = Pairs.of(ballots, weight, ~specialists & safeguards)
    votes = pairs.votes(ballots.members)
    first = latent_class.fit(ballots, target, weight, votes, specialists, Form.TABLES)
    if not examples.crowd and not mostly_rules and not (useful := voters.useful(first[0])).all():
        votes = votes * holdout.votes(useful)
        first = replace(first[0], votes=votes), first[1]
    parts = [ballots.take(folds == fold) for fold in range(holdout.FOLDS)]
    models, unseen = {}, {}
    for form in Form:
        model, belief = first
        if form is not Form.TABLES:
            model, belief = latent_class.fit(ballots, target, weight, votes, specialists, form)
        models[form] = model
        unseen[form] = [model.with_rows(part, -belief[folds == f]) for f, part in enumerate(parts)]

    order = np.argsort(folds, kind="stable")
    common = models[Form.COMMON]
    if mostly_rules:
        # Rules that each name a class of their own neither confirm nor contradict each other.
        form, trust = Form.COMMON, 0.0
        strength = np.log(RULE_ACCURACY / (1 - RULE_ACCURACY) * (ballots.width - 1))
    else:
        form, gain = _best_form(unseen, parts, weight[order])
        trust = float(np.interp(pairs.misfit(models[form]) / (gain + 1e-9), MISFITS, (1, 0)))
        trust *= float(np.interp(_overturned(ballots, models[form], weight), OVERTURNED, (1, 0)))
        strength = common.strength[0]
    vote = Evidence.of_votes(votes * max(strength, 0.1), ballots.width)
    sources = [vote, *(model.evidence() for model in models.values())]
    proven = trust * pairs.independence(models[form])
    worth = pairs.worth(models[form])
    scale = float(np.interp(proven, (0, 1), BOLDNESS)) * worth
    coef = scale * _shares(form, trust, worth)
    hedge = float(np.interp(trust + proven, (0, 1, 2), HEDGES))
    words = _describe(form, trust)
    choice = holdout.choice(words, "vote", hedge)
    found = LabelFit(weighted_sum(coef, sources), hedge, choice, models[Form.TABLES], scale, 0.0)
    known = ~np.isnan(target)
    if not known.any():
        return found

    scores = np.empty((len(sources), len(ballots), ballots.width))
    scores[0] = ballots.scores(vote)
    for j, each in enumerate(unseen.values(), 1):
        pieces = [part.scores(model.evidence()) for part, model in zip(parts, each, strict=True)]
        scores[j, order] = np.concatenate(pieces)
    blind = softmax_rows(np.tensordot(coef, scores, 1))
    counted = selection.undo(blind, target, weight)
    if counted.sum() < holdout.LEAST_ROWS or len(np.unique(target[known])) < 2:
        return found
    rows = label_stack.Rows(
        ballots.take(known), scores[:, known], target[known], counted, folds[known]
    )
    stack, hedge, choice = label_stack.earn(rows, coef, words, votes)
    evidence = weighted_sum(stack.coef, sources).plus(stack.correction)
    return found._replace(
        evidence=evidence, hedge=hedge, choice=choice, labelled=float(counted.sum())
    )


def _most_rows(examples: Examples) -> int:
    layout = "crowd" if examples.crowd else "dense"
    members, width = len(examples.panel.members), examples.panel.width
    rows = min(MOST_ANSWERS[layout] / (examples.coverage * members), MOST_SCORES[layout] / width)
    return max(int(rows), 500)


def _overturned(ballots: Ballots, model: LatentClass, weight: np.ndarray) -> float:
    """The share of rows on which the model goes for a class that no member named."""
    named = ballots.scores(Evidence.of_votes(np.ones(ballots.members), ballots.width))
    chosen = ballots.scores(model.evidence()).argmax(1)
    return float(np.average(named[np.arange(len(chosen)), chosen] == 0, weights=weight))


def _best_form(
    unseen: dict[Form, list[LatentClass]], parts: list[Ballots], weight: np.ndarray
) -> tuple[Form, float]:
    """The form that best predicts held-out answers, and its gain over treating members alike."""
    losses = {
        form: -np.concatenate(list(map(LatentClass.log_likelihood, models, parts)))
        for form, models in unseen.items()
    }
    best = Form.COMMON
    for form in Form:
        if holdout.earned(losses[form], losses[best], weight, MARGIN):
            best = form
    return best, float((losses[Form.COMMON] - losses[best]) @ weight)


def _shares(form: Form, trust: float, worth: float) -> np.ndarray:
    """Of the vote, and of each form in turn."""
    shares = dict.fromkeys(Form, 0.0) | {form: 1.0}
    if form is Form.TABLES:
        share = float(np.interp(worth, WORTHS, ACCURACIES_SHARES))
        shares |= {Form.TABLES: 1 - share, Form.ACCURACIES: share}
    return np.array([1 - trust, *(trust * share for share in shares.values())])


def _describe(form: Form, trust: float) -> str:
    if not trust:
        return "the vote"
    return form.value if trust == 1 else f"{form.value} in part"
