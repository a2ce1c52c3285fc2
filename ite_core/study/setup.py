"""The analyst's declarations about a table: column roles, outcomes and descriptive metadata."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ite_core.outcomes.measures import to_label_tuple
from ite_core.outcomes.outcome import Outcome
from ite_core.outcomes.spec import OutcomeSpec, to_builtin
from ite_core.outcomes.target import OUTCOME
from ite_core.storage.records import record
from ite_core.tables.cells import Label, normalise_label
from ite_core.tables.preparing.step import Step

POPULATIONS = ("all", "treated", "overlap")
# The arguments that declare a design other than parallel groups averaged over themselves.
DESIGN_ARGUMENTS = (
    "entry",
    "treatment_time",
    "landmark",
    "strata",
    "trial",
    "sample_weight",
    "population",
)


@record("about")
class About:
    """Descriptive metadata for pages and reports. No field changes an estimate.

    Parameters
    ----------
    title : str, default "Untitled study"
        The name of the study.
    description : str, optional
        A summary of the study.
    simulated : bool, default False
        Whether the data are simulated.
    credit : str, optional
        The source of the data.
    terms : str, optional
        The terms of use of the data.
    labels : dict of str to str, optional
        The display name of each column, including the outcomes and the cost.
    units : dict of str to str, optional
        The unit of each column.
    currency : str, optional
        The currency of the cost.
    reference_price : float, optional
        The price of one unit of health, which anchors the dashboard's weight slider.
    perspective : str, optional
        Whose costs are counted, such as "health service".
    horizon : str, optional
        The period that the results cover, as text.
    price_year : str, optional
        The year of the prices.
    discounting : str, optional
        How the costs and outcomes were discounted, as text.
    """

    title: str = "Untitled study"
    description: str = ""
    simulated: bool = False
    credit: str = ""
    terms: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    currency: str = ""
    reference_price: float | None = None
    perspective: str = ""
    horizon: str = ""
    price_year: str = ""
    discounting: str = ""


@dataclass(frozen=True)
class _RequiredRoles:
    """The fields of `Setup` that have no default. A dataclass starts with its last base."""

    treatment: str
    comparator: Label
    outcome: str
    better: str
    covariates: tuple[str, ...]


@record("setup")
class Setup(OutcomeSpec, _RequiredRoles):
    """The arguments of `Study`, apart from `table` and `files`. `Study` documents each field.

    The fields of `OutcomeSpec` describe the main outcome.
    """

    cost: str | None = None
    randomised: bool = False
    id: str | None = None
    cluster: str | None = None
    allocation: dict[str, float] | None = None  # each arm's probability, by its name
    types: dict[str, str] = field(default_factory=dict)  # one of kinds.KINDS, by covariate
    about: About = field(default_factory=About)
    others: tuple[Outcome, ...] = ()
    vouched: tuple[str, ...] = ()  # columns that are exempt from the checks
    missing: dict[str, tuple[Label, ...]] = field(default_factory=dict)  # missing-value codes
    steps: tuple[Step, ...] = ()  # applied to the table before anything else reads it
    entry: str | None = None
    treatment_time: str | None = None
    landmark: float | None = None
    strata: tuple[str, ...] = ()
    trial: str | None = None
    sample_weight: str | None = None
    population: str = "all"  # one of POPULATIONS

    def __post_init__(self) -> None:
        super().__post_init__()
        by_column = {
            name: to_label_tuple(to_builtin(codes)) for name, codes in self.missing.items()
        }
        object.__setattr__(self, "missing", by_column)

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """Every outcome, the main one first, keyed by its name in results."""
        main = Outcome(self.outcome, self.better, **self.get_options())
        return {OUTCOME: main} | {other.column: other for other in self.others}

    @property
    def cost_outcome_name(self) -> str | None:
        """The censored outcome whose follow-up shows whose cost is complete: the fatal one.

        A set-up that does not declare `fatal` is read as format version 2 read it, and is refused
        by `check_declarations` when it is fitted.
        """
        censored = {name: outcome for name, outcome in self.outcomes.items() if outcome.time}
        if fatal_names := [name for name, outcome in censored.items() if outcome.fatal]:
            return fatal_names[0]
        return OUTCOME if self.time and self.fatal is None else None

    @property
    def result_columns(self) -> list[str]:
        """The columns of the arm, the outcomes, their times and the cost."""
        outcomes = [(outcome.column, outcome.time) for outcome in self.outcomes.values()]
        names = (self.treatment, *sum(outcomes, ()), self.cost, self.entry, self.treatment_time)
        return [name for name in names if name]

    @property
    def stratum_columns(self) -> list[str]:
        """The columns within which patients are always compared: the strata and the trial."""
        return list(dict.fromkeys(filter(None, (*self.strata, self.trial))))

    @property
    def design_columns(self) -> list[str]:
        """The columns of the strata, the trial and the sampling weight."""
        return [name for name in (*self.strata, self.trial, self.sample_weight) if name]

    @property
    def columns(self) -> list[str]:
        """Every column that has a role."""
        names = [*self.result_columns, *self.covariates, *filter(None, [self.id, self.cluster])]
        return names + [name for name in self.design_columns if name not in names]

    def is_vouched(self, column: str) -> bool:
        return normalise_label(column) in map(normalise_label, self.vouched)

    def get_missing_codes(self, column: object) -> tuple[Label, ...]:
        matching_codes = (
            codes
            for name, codes in self.missing.items()
            if normalise_label(name) == normalise_label(column)
        )
        return sum(matching_codes, ())

    def get_label(self, column: str) -> str:
        return self.about.labels.get(column, column)


def _to_name_tuple(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


# For the arguments of `Study` that accept more types than their fields hold.
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "covariates": _to_name_tuple,
    "randomised": bool,
    "types": lambda types: dict(types or {}),
    "about": lambda about: about or About(),
    "others": lambda others: (others,) if isinstance(others, Outcome) else tuple(others),
    "vouched": _to_name_tuple,
    "missing": lambda missing: dict(missing or {}),
    "steps": tuple,
    "landmark": to_builtin,
    "strata": lambda strata: () if strata is None else _to_name_tuple(strata),
}


def build_setup(**arguments: Any) -> Setup:
    """Convert the arguments of `Study` to a `Setup`. Raise TypeError for an unknown name."""
    for name in arguments.keys() & _CONVERTERS.keys():
        arguments[name] = _CONVERTERS[name](arguments[name])
    return Setup(**arguments)
