"""Decide whom a service asks about each batch, and keep the books."""

import logging
from dataclasses import replace
from threading import Lock
from typing import NamedTuple

import numpy as np

from consensa import membership
from consensa.engine import Model, State
from consensa.planning import Budget, check_budget
from consensa.planning.chain import Policy
from consensa.serving.audits import Auditor, Extra, Standing, sample
from consensa.serving.breaker import Breaker
from consensa.serving.ledger import Ledger
from consensa.serving.replies import Outcome
from consensa.serving.sheet import Sheet
from consensa.serving.spending import Account, RealPrices
from consensa.serving.sweep import Sweep

logger = logging.getLogger("consensa")
RETRY_ROWS = 4  # A few rows show whether calls get through again, and cost little if they do not.
# A named budget has no amount. Its audits are a share of the plan's cost, or of this share of the
# cost of everyone, so that even a plan that costs nothing is checked.
LEAST_AMOUNT = 0.1
SILVER = 2**0.5 - 1  # Its multiples share rows out between two levels, independently of the audits.


class Asked(NamedTuple):
    """What a live blend must know of how a batch's answers were gathered."""

    expected: np.ndarray  # (members, rows): where no answer counts as silence
    fair: np.ndarray
    used: np.ndarray | None  # whose answers count, if a plan chose them


class Dispatcher:
    """Threads share one. They hold its lock to decide and to book, never while members are called.

    Unless it `spares` them, members that are excluded or fail are asked like the others.
    """

    def __init__(self, model: Model, budget: Budget, spares: bool, first_row: int) -> None:
        check_budget(budget, model.plans and model.plans.costs)
        self.members = model.members
        self.plans = model.plans
        self.budget = budget
        self.spares = spares
        amount = None if budget is None or isinstance(budget, str) else float(budget)
        self.account = None if amount is None or amount == np.inf else Account(amount)
        # Under a budget, only the members of the fit have a part in the plan.
        self.planned = len(model.members) if budget is None else model.fitted
        self.auditor = Auditor(self.plans, self.planned)
        costs = np.zeros(model.fitted) if self.plans is None else self.plans.costs
        self.declared = np.r_[costs, model.added]
        self.real = RealPrices(self.declared, amount or 0.0)
        self._planned_at = self.real.prices
        self.ledger = Ledger()
        self.breakers = [Breaker() for _ in model.members]
        self._rows = first_row
        self._requests = 0
        self._lock = Lock()

    def add_member(self, name: str, price: float) -> None:
        with self._lock:
            self.members += (name,)
            self.declared = np.append(self.declared, price)
            self.real.add_member(price)
            self.breakers.append(Breaker())
            if self.budget is None:
                self.planned += 1
                self.auditor.recovering = np.append(self.auditor.recovering, False)

    def ask(self, sheet: Sheet, state: State) -> Asked:
        if state.retired.keys() >= set(range(self.planned)):
            return self._without_plan(sheet, state)
        with self._lock:
            numbers = self._rows + np.arange(sheet.length)
            self._rows += sheet.length
            self._requests += 1
            serving = np.array([k not in state.retired for k in range(len(self.breakers))])
            down = serving & [self.spares and each.is_open for each in self.breakers]
            standing = self._standing(state, serving[: self.planned], down[: self.planned])
            members = standing.members
            extra = self._extra(numbers, standing, state)
            for k in np.flatnonzero(serving[: self.planned] & ~members):
                extra.forced[k, :RETRY_ROWS] |= self.breakers[k].take_retry(self._requests)
            sampled = self._sampled(numbers, standing, serving, down)
        used = None
        try:
            if self.budget is None:
                sheet.ask(extra.forced)
            else:
                used = self._follow_plan(sheet, state, numbers, standing, extra, sampled)
            if sheet.failed.any():  # An excluded member's answer is better than none.
                sheet.ask((serving & ~down)[:, None] & ~sheet.answered.any(0))
        finally:
            self.book(sheet)
        # One batch that is too large for the timeout is no run of silent rows. A member that is
        # always late opens its breaker, and is then as silent as if it had been called.
        expected = sheet.asked & ~sheet.late
        if down.any():
            expected |= (down & ~sheet.answered.any(1))[:, None]
        return Asked(expected, extra.fair, used)

    def _without_plan(self, sheet: Sheet, state: State) -> Asked:
        """Only added members are left, so each is asked about every row."""
        try:
            sheet.ask(state.unretired(len(self.members))[:, None])
        finally:
            self.book(sheet)
        return Asked(sheet.asked & ~sheet.late, np.ones(sheet.length, bool), None)

    def book(self, sheet: Sheet) -> None:
        """Enter a sheet's calls in the ledger, and learn who is down and what each charges."""
        with self._lock:
            for k, outcome in sheet.outcomes:
                name, breaker = self.members[k], self.breakers[k]
                outcome.cost = self._cost(k, outcome)
                self.ledger.record(name, outcome)
                if outcome.error is not None and not outcome.excused and not breaker.error:
                    logger.warning("member %r: %s", name, outcome.reason)
                if k < self.planned and (breaker.streak or outcome.failed):
                    self.auditor.recovering[k] = not outcome.failed
                breaker.add(outcome, self._requests, max(self._rows - sheet.length, 0))
                if self.account is not None:
                    self.real.add(k, outcome.rows, outcome.cost)
            if self.account is not None and self.real.prices is not self._planned_at:
                self._planned_at = self.real.prices
                costs = self.real.prices[: self.planned]
                self.plans = self.auditor.plans = replace(self.plans, costs=costs)

    def _cost(self, member: int, outcome: Outcome) -> float:
        return float(outcome.rows * self.declared[member]) if outcome.cost is None else outcome.cost

    def _spent(self, sheet: Sheet) -> float:
        return sum(self._cost(*each) for each in sheet.outcomes)

    def declared_budget(self) -> float | str:
        """The budget that would buy the same calls at the declared prices, as `tradeoff_` has."""
        assert self.budget is not None
        totals = [self.ledger.totals(name) for name in self.members]
        real = sum(own["cost"] for own in totals)
        if isinstance(self.budget, str) or not real:
            return self.budget
        return self.budget * (float(self.declared @ [own["rows"] for own in totals]) / real or 1.0)

    def forget(self, member: int) -> None:
        with self._lock:
            self.breakers[member].streak = 0

    def _standing(self, state: State, serving: np.ndarray, down: np.ndarray) -> Standing:
        health = state.health(len(self.members))[: self.planned]
        statuses = np.array([each.status for each in health])
        out = (statuses == "excluded") & (self.spares and state.corrects)
        choices = (serving & ~down & ~out, serving & ~down, serving)
        members = next(mask for mask in choices if mask.any())
        probed = np.flatnonzero(serving & ~down & ~members)
        excluded = {int(k): health[k].since or 0 for k in probed}
        retrained = members & np.isin(np.arange(len(members)), membership.unlearnt(state))
        return Standing(members, excluded, statuses == "suspect", retrained)

    def _extra(self, numbers: np.ndarray, standing: Standing, state: State) -> Extra:
        chosen = None if self.budget is None else self.plans.policy(self.budget, standing.members)
        if chosen is None:
            return self.auditor.for_everyone(numbers, standing)
        if state.monitor is None:  # without self-correction, nobody would hear the audits
            nothing = np.zeros(len(numbers), bool)
            return Extra(standing.members[:, None] & nothing, nothing, nothing)
        return self.auditor.for_plan(numbers, standing, chosen[0].order, self._amount(chosen))

    def _amount(self, chosen: tuple[Policy, float] | None) -> float:
        if not isinstance(self.budget, str):
            return float(self.budget or 0)
        everyone = self.plans.costs.sum()
        return max(chosen[0].cost_at(chosen[1]), LEAST_AMOUNT * everyone) if chosen else everyone

    def _sampled(
        self, numbers: np.ndarray, standing: Standing, serving: np.ndarray, down: np.ndarray
    ) -> np.ndarray | None:
        """What is asked of the members that have no part in the plan, if there are any."""
        added = serving & (np.arange(len(serving)) >= self.planned)
        if not added.any():
            return None
        amount = self._amount(self.plans.policy(self.budget, standing.members))
        costs, price = self.plans.costs[standing.members], self.real.prices @ added
        wanted = (added & ~down)[:, None] & sample(numbers, price, amount, costs)
        for k in np.flatnonzero(added & down):
            wanted[k, :RETRY_ROWS] = self.breakers[k].take_retry(self._requests)
        return wanted

    def _follow_plan(
        self,
        sheet: Sheet,
        state: State,
        numbers: np.ndarray,
        standing: Standing,
        extra: Extra,
        sampled: np.ndarray | None,
    ) -> np.ndarray:
        costs = self.plans.costs
        members = standing.members
        dither = numbers * SILVER % 1
        expected = []
        for_added = 0.0 if sampled is None else self.real.prices @ sampled.sum(1)

        def pace(policy: Policy, level: float, turn: int, cells: np.ndarray) -> np.ndarray:
            if self.account is not None:
                waiting = (~sheet.offered & ~sheet.failed[:, None])[: self.planned]
                promised = costs @ (extra.forced & waiting).sum(1) + for_added
                level = self.account.level(policy, turn, cells, self._spent(sheet) + promised)
                expected.append(policy.cost_at(level) * sheet.length)
            return np.minimum(level + dither, len(policy.row_cost) - 1).astype(np.intp)

        assert self.budget is not None
        sweep = Sweep(self.plans, state, sheet, compare=state.monitor is not None)
        sweep.run(self.budget, members, extra.forced, pace)
        if sampled is not None:
            sheet.ask(sampled)
        with self._lock:
            for found in sweep.found_dissents or ():
                self.auditor.alarms.add(found, extra.checked)
            for k in standing.excluded:
                probe = sweep.probe(k)
                if len(probe.rows):
                    recovering = self.auditor.recovering[k]
                    self.auditor.recovering[k] = self.auditor.alarms.recovered(probe, recovering)
            if self.account is not None:
                spent = self._spent(sheet)
                least = float(self.plans.team_costs(members)[self.plans.teams[members]].min())
                self.account.settle(sheet.length, spent, float(np.mean(expected or spent)), least)
        return sweep.used
