"""Fit hard labels: the vote, and as much of a latent class model as the data bear out."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from consensa.methods.choice import Choice
from consensa.methods.classes import (
    hedging,
    holdout,
    label_stack,
    latent_class,
    repeats,
    selection,
    voters,
)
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


class _Forms:
    """The latent class in each of its forms, fitted on all rows and without each fold."""

    def __init__(self, examples: Examples, folds: np.ndarray, safeguards: bool) -> None:
        self.ballots = ballots = Ballots.read(examples)
        self.weight = weight = examples.weight
        self.order = np.argsort(folds, kind="stable")
        self.parts = [ballots.take(folds == fold) for fold in range(holdout.FOLDS)]
        specialists, self.mostly_rules = voters.specialists(ballots, weight, examples.crowd)
        self.pairs = Pairs.of(ballots, weight, ~specialists & safeguards)
        self.votes = self.pairs.votes(ballots.members)
        estimate = partial(latent_class.fit, ballots, examples.target, weight, specialists)
        tables, tables_belief = estimate(self.votes, Form.TABLES)
        if not examples.crowd and not self.mostly_rules:
            # Members that side with each other against the model may be the ones that are right.
            self.votes *= hedging.votes(voters.useful(tables) | self.pairs.entangled(tables))
        fits = {form: estimate(self.votes, form) for form in (Form.COMMON, Form.ACCURACIES)}
        fits[Form.TABLES] = replace(tables, votes=self.votes), tables_belief
        self.models = {form: model for form, (model, _) in fits.items()}
        self.unseen = {
            form: [model.with_rows(part, -belief[folds == f]) for f, part in enumerate(self.parts)]
            for form, (model, belief) in fits.items()
        }

    def judge(self) -> tuple[Form, float]:
        """The form that best predicts held-out answers, and how far it can be trusted."""
        if self.mostly_rules:  # they neither confirm nor contradict each other
            return Form.COMMON, 0.0
        weight = self.weight[self.order]
        losses = {
            form: -np.concatenate(list(map(LatentClass.log_likelihood, models, self.parts)))
            for form, models in self.unseen.items()
        }
        best = Form.COMMON
        for form in Form:
            if holdout.earned(losses[form], losses[best], weight, holdout.SURE):
                best = form
        gain = (losses[Form.COMMON] - losses[best]) @ weight
        misfit = self.pairs.misfit(self.models[best]) / (gain + 1e-9)
        trust = np.interp(misfit, MISFITS, (1, 0))
        return best, float(trust * np.interp(self._overturned(best), OVERTURNED, (1, 0)))

    def readings(self) -> list[Evidence]:
        """The vote, and then each form."""
        width = self.ballots.width
        strength = self.models[Form.COMMON].strength[0]
        if self.mostly_rules:
            strength = np.log(RULE_ACCURACY / (1 - RULE_ACCURACY) * (width - 1))
        vote = Evidence.of_votes(self.votes * max(strength, 0.1), width)
        return [vote, *(model.evidence() for model in self.models.values())]

    def unseen_scores(self) -> np.ndarray:
        """Each reading's scores, from models that did not see the row's fold."""
        scores = np.empty((1 + len(Form), len(self.ballots), self.ballots.width))
        scores[0] = self.ballots.scores(self.readings()[0])
        for j, models in enumerate(self.unseen.values(), 1):
            evidence = map(LatentClass.evidence, models)
            scores[j, self.order] = np.concatenate(list(map(Ballots.scores, self.parts, evidence)))
        return scores

    def _overturned(self, form: Form) -> float:
        """The share of rows on which the model goes for a class that no member named."""
        ballots = self.ballots
        named = ballots.scores(Evidence.of_votes(np.ones(ballots.members), ballots.width))
        chosen = ballots.scores(self.models[form].evidence()).argmax(1)
        return float(np.average(named[np.arange(len(chosen)), chosen] == 0, weights=self.weight))


def fit(examples: Examples, folds: np.ndarray, safeguards: bool) -> LabelFit:
    """Without `safeguards`, copies vote in full and a misfit is ignored."""
    chosen, weight = repeats.draw(examples.weight, _most_rows(examples), examples.seed)
    examples = repeats.take(examples, chosen, weight)
    folds = folds[chosen]
    forms = _Forms(examples, folds, safeguards)
    form, trust = forms.judge()
    worth = forms.pairs.worth(forms.models[form])
    proven = trust * forms.pairs.independence(forms.models[form])
    scale = float(np.interp(proven, (0, 1), BOLDNESS)) * worth
    hedge = float(np.interp(trust + proven, (0, 1, 2), HEDGES))
    coef = scale * _shares(form, trust, worth)
    words = _describe(form, trust)
    readings = forms.readings()
    choice = hedging.choice(words, "vote", hedge)
    tables = forms.models[Form.TABLES]
    blind = LabelFit(weighted_sum(coef, readings), hedge, choice, tables, scale, 0.0)

    target = examples.target
    known = ~np.isnan(target)
    if len(np.unique(target[known])) < 2:
        return blind
    scores = forms.unseen_scores()
    counted = selection.undo(softmax_rows(np.tensordot(coef, scores, 1)), target, examples.weight)
    if counted.sum() < holdout.LEAST_ROWS:
        return blind
    ballots = forms.ballots.take(known)
    rows = label_stack.Rows(ballots, scores[:, known], target[known], counted, folds[known])
    stack, hedge, choice = label_stack.earn(rows, coef, words, forms.votes)
    evidence = weighted_sum(stack.coef, readings).plus(stack.correction)
    return LabelFit(evidence, hedge, choice, tables, scale, float(counted.sum()))


def _most_rows(examples: Examples) -> int:
    layout = "crowd" if examples.crowd else "dense"
    members, width = len(examples.panel.members), examples.panel.width
    rows = min(MOST_ANSWERS[layout] / (examples.coverage * members), MOST_SCORES[layout] / width)
    return max(int(rows), 500)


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
