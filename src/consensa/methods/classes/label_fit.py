"""Fit hard labels: the vote, and as much of a latent class model as the data bear out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from consensa.methods.choice import Choice
from consensa.methods.classes import holdout, label_stack, latent_class, repeats, selection
from consensa.methods.classes.ballots import Ballots, Evidence, weighted_sum
from consensa.methods.classes.dependence import Pairs
from consensa.methods.classes.latent_class import Form, LatentClass
from consensa.methods.examples import Examples
from consensa.methods.solvers.scores import softmax_rows

# The answers, and the rows times classes, that a fit reads. A crowd has more members to learn of.
MOST_ANSWERS = {"dense": 1e6, "crowd": 3e6}
MOST_SCORES = {"dense": 2e6, "crowd": 1e7}

SELDOM = 0.2  # of a class's usual share; a member that names it less often does not name it
UNNAMED = 0.25  # a specialist does not name classes that hold this share of all answers
RULE_ACCURACY = 0.75  # agreement cannot measure it

# These were chosen on public crowds, judges and services, and on simulated ones.
MARGIN = 2.0  # standard errors of held-out likelihood; beliefs were fitted on those rows too
MISFITS = 0.1, 0.3  # over the model's gain; from the first to the second, its trust falls to none
ACCURACIES_SHARE = 0.2  # beside tables, which drift where members share their confusions
BOLDNESS = 0.7  # errors that all members share cannot be seen
HEDGES = 0.7, 0.3  # the vote's share in the result, with no trust in the model and with all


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
    specialists = _specialists(ballots)
    pairs = Pairs.of(ballots, weight, ~specialists & safeguards)
    votes = pairs.votes(ballots.members)
    first = latent_class.fit(ballots, target, weight, votes, specialists, Form.TABLES)
    if not examples.crowd and not (useful := _useful(first[0])).all():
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
    if specialists @ common.seen > common.seen.sum() / 2:
        # Rules that each name a class of their own neither confirm nor contradict each other.
        form, trust = Form.COMMON, 0.0
        strength = np.log(RULE_ACCURACY / (1 - RULE_ACCURACY) * (ballots.width - 1))
    else:
        form, gain = _best_form(unseen, parts, weight[order])
        trust = float(np.interp(pairs.misfit(models[form]) / (gain + 1e-9), MISFITS, (1, 0)))
        strength = common.strength[0]
    vote = Evidence.of_votes(votes * max(strength, 0.1), ballots.width)
    sources = [vote, *(model.evidence() for model in models.values())]
    scale = BOLDNESS * pairs.worth(models[form])
    coef = scale * _shares(form, trust)
    hedge = float(np.interp(trust, (0, 1), HEDGES))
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


def _specialists(ballots: Ballots) -> np.ndarray:
    """The members that name some classes and abstain on the rest, as labelling rules do."""
    cells = ballots.who.astype(np.intp) * ballots.width + ballots.label
    cells, counts = np.unique(cells, return_counts=True)
    who, label = np.divmod(cells, ballots.width)
    answers = np.bincount(who, counts, ballots.members)
    usual = np.bincount(label, counts)[label] / counts.sum()
    unnamed = 1 - np.bincount(who, usual * (counts >= SELDOM * usual * answers[who]), len(answers))
    # With few answers, or many classes, a member leaves some unnamed by chance.
    beyond_chance = answers * unnamed > 5 * np.bincount(who, None, len(answers))
    return (unnamed > UNNAMED) & beyond_chance & (answers < 0.95 * len(ballots))


def _useful(model: LatentClass) -> np.ndarray:
    """Useless: a member's labels are unrelated to the class, on rows enough to show a relation."""
    if not model.has_tables:
        return np.abs(model.strength) > 0.1 * np.median(np.abs(model.strength))
    counts = model.counts + 1e-9
    expected = counts.sum(2)[..., None] * counts.sum(1)[:, None] / counts.sum((1, 2))[:, None, None]
    statistic = 2 * (counts * np.log(counts / expected)).sum((1, 2))  # of the G-test
    freedom = (model.width - 1) ** 2
    chance = freedom + 4 * np.sqrt(2 * freedom)
    typical = np.quantile(statistic / (model.seen + 1), 0.75)
    return model.specialists | (statistic > chance) | (typical * model.seen < 5 * chance)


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


def _shares(form: Form, trust: float) -> np.ndarray:
    """Of the vote, and of each form in turn."""
    shares = dict.fromkeys(Form, 0.0) | {form: 1.0}
    if form is Form.TABLES:
        shares |= {Form.TABLES: 1 - ACCURACIES_SHARE, Form.ACCURACIES: ACCURACIES_SHARE}
    return np.array([1 - trust, *(trust * share for share in shares.values())])


def _describe(form: Form, trust: float) -> str:
    if not trust:
        return "the vote"
    return form.value if trust == 1 else f"{form.value} in part"
