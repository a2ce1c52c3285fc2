"""Facts about a censored outcome that no table can show, so the set-up must declare them."""

import re

from ite_core.errors import InputError
from ite_core.outcomes.outcome import Outcome
from ite_core.study.checks.refusals.errors import DesignError
from ite_core.study.setup import Setup
from ite_core.tables.cells import normalise_label
from ite_core.tables.kinds import tokenise_name
from ite_core.tables.preparing.labels import Combine

_EVENT_TOKEN_PATTERN = re.compile(
    r"event|died|dead|death|relapsed?|recur(red|rence)?|progress(ed|ion)"
)
_NEGATION_TOKEN_PATTERN = re.compile(r"cens.*|cnsr|no|not|non|without|free|alive|surv.*|status")


def check_declarations(setup: Setup) -> None:
    """Require `event` for a censored outcome, and `fatal` beside a cost.

    Parameters
    ----------
    setup : Setup
        The set-up of a study that is about to be fitted.

    Raises
    ------
    InputError
        If either is missing, or if no follow-up to death shows whose cost is complete.
    """
    censored_outcomes = [outcome for outcome in setup.outcomes.values() if outcome.time]
    for outcome in censored_outcomes:
        if outcome.event is None and not _marks_event_with_one(outcome.column, setup):
            raise InputError(
                f"Give event= (--event) for {outcome.column!r}: 1 if 1 marks the event, or 0 if 1 "
                "marks censoring, as in CDISC's CNSR. The values cannot show which it is."
            )
    if setup.cost and censored_outcomes:
        _check_cost_follow_up(setup, setup.cost, censored_outcomes)


def _marks_event_with_one(column: str, setup: Setup) -> bool:
    if any(
        isinstance(step, Combine) and normalise_label(step.name) == normalise_label(column)
        for step in setup.steps
    ):
        return True
    tokens = tokenise_name(column)
    return any(map(_EVENT_TOKEN_PATTERN.fullmatch, tokens)) and not any(
        map(_NEGATION_TOKEN_PATTERN.fullmatch, tokens)
    )


def _check_cost_follow_up(setup: Setup, cost: str, censored_outcomes: list[Outcome]) -> None:
    first = censored_outcomes[0]
    death = next((outcome for outcome in censored_outcomes if outcome.fatal), None)
    if death is None and first.fatal is None:
        raise InputError(
            f"The cost {cost!r} is complete only at death or the horizon. Say whether the event in "
            f"{first.column!r} is death: give fatal=True (--fatal) if it is, and so is every "
            "competing event, or else fatal=False (--no-fatal)."
        )
    if death:
        if setup.time and death.horizon != setup.horizon:
            raise InputError(
                f"The cost {cost!r} runs to the horizon of the fatal outcome {death.column!r}, so "
                f"give that the horizon of {first.column!r}, {first.horizon:g}, in the same unit."
            )
    elif not setup.is_vouched(cost):
        raise DesignError(
            cost,
            f"The event in {first.column!r} is not death, so {cost!r} goes on after it, and "
            "nothing shows whose cost is complete. Count the cost up to death, the last contact "
            "or the horizon, and add death as another outcome, with its time and the same "
            "horizon, marked as fatal. Or leave the cost out.",
            "every patient's cost is known up to death or the horizon, and does not stop at the "
            "event",
        )
