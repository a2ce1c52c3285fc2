"""The `Study`: a validated table whose columns have roles."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from ite_core._util.text import format_values
from ite_core.errors import InputError
from ite_core.outcomes.censoring_labels import redact_censoring_labels, restore_censoring_labels
from ite_core.outcomes.spec import document_outcome_options
from ite_core.outcomes.target_fitting import fit_targets
from ite_core.study import roles
from ite_core.study.blueprint import Blueprint, Cohort
from ite_core.study.checks.refusals.combinations import check_blueprint_combinations
from ite_core.study.checks.refusals.declarations import check_declarations
from ite_core.study.checks.refusals.design_checks import check_design
from ite_core.study.checks.refusals.sample_size import check_cohort
from ite_core.study.checks.refusals.setup import check_arguments, check_setup
from ite_core.study.checks.refusals.trials import check_trials, refuse_undeclared_trials
from ite_core.study.covariates import fit_covariate
from ite_core.study.design.design import infer_design
from ite_core.study.landmark import apply_landmark, bound_event_free_times, check_landmark_arms
from ite_core.study.overview import render_study_overview
from ite_core.study.sample_weights import drop_zero_weights
from ite_core.study.schema import Covariate, Schema
from ite_core.study.setup import Setup, build_setup
from ite_core.study.values.code_detection import blank_declared_codes, refuse_suspected_codes
from ite_core.study.values.step_inputs import refuse_step_input_codes
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.pipeline import (
    CURRENT_RULES,
    Files,
    PreparationRules,
    PreparedTable,
    prepare,
)

CovariateFitter = Callable[[str, pd.Series, Setup], Covariate | None]


@document_outcome_options
class Study(Cohort):
    """A validated table of patients, each with an arm, outcomes and baseline covariates.

    It also takes the options of `OutcomeSpec`, such as `event` and `time`, for the main outcome.

    Parameters
    ----------
    table : DataFrame or Arrow-compatible table
        One row per patient, once `steps` have been applied.
    treatment : str
        The column of arms. Rows with a blank arm are excluded.
    comparator : label
        The arm with which the other arms are compared.
    outcome : str
        The column of the main outcome. With `time`, it is the column of event statuses.
    better : {"higher", "lower"}
        The direction in which the main outcome is better.
    covariates : sequence of str
        The columns that were recorded before treatment.
    others : sequence of Outcome, optional
        Up to five more benefits or harms.
    cost : str, optional
        The column of costs. A blank is missing, never zero.
    randomised : bool, default False
        Whether the arms were allocated at random.
    id : str, optional
        The column of unique patient identifiers.
    cluster : str, optional
        The column of clusters, such as families or sites.
    entry : str, optional
        The column of times at which patients came under observation, on the clock of `time`.
    treatment_time : str, optional
        The column of times at which treatment began, on the clock of `time`. It needs `landmark`.
    landmark : float, optional
        The time from which the patients still at risk are compared, by their arm at that time.
        `horizon` stays on the original clock.
    strata : sequence of str, optional
        The columns of periods or randomisation strata, which are always adjusted for, as labels.
    trial : str, optional
        The column that identifies each patient's trial, where effects may differ between trials.
    sample_weight : str, optional
        The column of sampling weights, such as a survey's. Rows with a weight of 0 are excluded.
    population : {"all", "treated", "overlap"}, default "all"
        The population that average effects, policies and budgets describe.
    allocation : mapping or float, optional
        A trial's known probability of each arm, or of the treated arm if there are two arms. It
        implies `randomised`.
    types : mapping of str to {"number", "category", "flag"}, optional
        Overrides of the inferred covariate types, by column.
    missing : mapping of str to list, optional
        The missing-value codes of each column, such as ``{"score": [998, 999]}``.
    vouched : sequence of str, optional
        The columns to use unchanged, although a check would refuse or alter them.
    steps : sequence of Step, optional
        The preparation steps to apply to `table`, in order.
    files : mapping of str to DataFrame, optional
        The tables that `steps` join, by name.
    about : About, optional
        The descriptive metadata for pages and reports.

    Attributes
    ----------
    setup : Setup
        The arguments, apart from `table` and `files`.
    arms : list
        The arm labels, the comparator first.
    source : DataFrame
        The table before any steps.
    table : DataFrame
        The prepared rows that have an arm.
    digest : str
        A SHA-256 hash of the data and design that a fit depends on.

    Raises
    ------
    TypeError
        If an argument is unknown, or a required one is absent.
    InputError
        If an argument is invalid, a column is absent or unreadable, the table contradicts the
        declared design, or there are too few patients, events or clusters.
    """

    _is_restored = False
    _defers_declarations = False

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        files: Files | None = None,
        allocation: Mapping[Any, float] | float | None = None,
        **arguments: Any,
    ) -> None:
        check_arguments(arguments.get("randomised", False), arguments.get("missing"))
        if allocation is not None:
            arguments["randomised"] = True
        # `allocation` enters the set-up in `fit_blueprint`, once the arms are known.
        setup = build_setup(**arguments)
        self.prepared = _prepare_table(table, setup, files, CURRENT_RULES)
        table = self.prepared.table
        check_setup(table, setup, self.prepared.source)
        refuse_step_input_codes(self.prepared, setup)
        blueprint = fit_blueprint(table, setup, allocation)
        check_blueprint_combinations(blueprint)
        super().__init__(blueprint, table)
        self.source = self.prepared.source
        if not self._defers_declarations:
            check_declarations(self.setup)
        check_trials(self)
        refuse_undeclared_trials(self)
        check_design(self)
        check_cohort(self)

    def __repr__(self) -> str:
        return (
            f"<Study {self.setup.about.title!r}: {len(self):,} patients, arms "
            f"{format_values(self.arms)}, targets {format_values(self.targets.names)}>"
        )

    def _repr_html_(self) -> str:
        return render_study_overview(self)

    @classmethod
    def from_setup(cls, table: pd.DataFrame, setup: Setup, files: Files | None = None) -> Study:
        """Build the study that a saved set-up describes.

        Parameters
        ----------
        table : DataFrame
            The table before the set-up's steps.
        setup : Setup
            The arguments of `Study`. It may lack `event` or `fatal`, which `fit` then asks for.
        files : mapping, optional
            The tables that the steps join, by name.

        Returns
        -------
        Study

        Raises
        ------
        InputError
            If the table contradicts the set-up.
        """
        study = cls.__new__(cls)
        study._defers_declarations = True
        arguments = {field.name: getattr(setup, field.name) for field in fields(setup)}
        cls.__init__(study, table, files=files, **arguments)
        return study

    @classmethod
    def restore(
        cls, table: pd.DataFrame, blueprint: Blueprint, rules: PreparationRules = CURRENT_RULES
    ) -> Study:
        """Rebuild a stored study from its `blueprint`, without the checks for a new study.

        `rules` must be those of `blueprint.rules_version`, which `migrations.studies` looks up.
        """
        if rules.version != blueprint.rules_version:
            raise ValueError(
                f"rules has version {rules.version}, but blueprint needs {blueprint.rules_version}."
            )
        study, setup = cls.__new__(cls), blueprint.setup
        study.prepared = _prepare_table(table, setup, None, rules)
        table = blank_declared_codes(study.prepared.table, setup)
        targets = restore_censoring_labels(blueprint.targets, table[roles.has_arm(table, setup)])
        Cohort.__init__(study, replace(blueprint, targets=targets), study.prepared.table)
        study.source, study._is_restored = study.prepared.source, True
        return study

    def apply_current_rules(self) -> Study:
        """Return the study as the current rules encode and check it, which every fit requires."""
        study = self.from_setup(self.source, self.setup) if self._is_restored else self
        check_declarations(study.setup)
        return study

    @property
    def shared_blueprint(self) -> Blueprint:
        """The blueprint for a model file, with no label that could identify a patient."""
        steps = tuple(effect.shareable_step for effect in self.prepared.effects)
        targets = redact_censoring_labels(self.targets, self.table)
        return replace(self.blueprint, setup=replace(self.setup, steps=steps), targets=targets)

    @property
    def dropped_covariates(self) -> list[str]:
        """The covariates that were dropped as empty, nearly empty or constant."""
        handled_names = [*self.schema.names, *self.blueprint.design.excluded_covariates]
        return [name for name in self.setup.covariates if name not in handled_names]


def _build_init_signature() -> inspect.Signature:
    """Return the signature of `Study.__init__`, with the fields of `Setup` for `**arguments`."""
    *explicit, _ = inspect.signature(Study.__init__).parameters.values()
    by_name = {parameter.name: parameter for parameter in explicit}
    for name, parameter in inspect.signature(Setup).parameters.items():
        # A field's annotation is narrower than what its argument accepts.
        keyword = parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=parameter.empty)
        by_name.setdefault(name, keyword)
    return inspect.Signature(
        sorted(by_name.values(), key=lambda parameter: parameter.default is not parameter.empty)
    )


# `help` and a notebook's completion then list every argument.
Study.__init__.__signature__ = _build_init_signature()  # type: ignore[attr-defined]


def _prepare_table(
    table: pd.DataFrame, setup: Setup, files: Files | None, rules: PreparationRules
) -> PreparedTable:
    return prepare(
        table,
        setup.steps,
        files,
        setup.missing,
        id_columns=(setup.id, setup.cluster),
        rules=rules,
    )


def fit_blueprint(
    table: pd.DataFrame,
    setup: Setup,
    allocation: Mapping[Any, float] | float | None,
    covariate_fitter: CovariateFitter = fit_covariate,
) -> Blueprint:
    """Fit the blueprint of `table`: its arms, targets, design and covariate encodings."""
    table = blank_declared_codes(table, setup)
    table = table[roles.has_arm(table, setup)]
    table = drop_zero_weights(table, setup)
    refuse_suspected_codes(table, setup)
    arms = roles.infer_arms(find_columns(table, [setup.treatment])[0], setup.comparator)
    setup = replace(setup, comparator=arms[0], allocation=roles.parse_allocation(allocation, arms))
    table, _ = apply_landmark(table, setup, arms)
    check_landmark_arms(table, setup, arms)
    targets = fit_targets(
        table,
        setup.outcomes,
        cost=setup.cost,
        cost_outcome_name=setup.cost_outcome_name,
        labels=setup.about.labels,
        units=setup.about.units,
        currency=setup.about.currency,
        entry=setup.entry,
    )
    targets = bound_event_free_times(targets, setup.landmark)
    design, setup = infer_design(table, setup, arms)
    schema = _fit_schema(table, design.select_predictors(setup), covariate_fitter)
    return Blueprint(setup, arms, schema, targets, design, CURRENT_RULES.version)


def _fit_schema(table: pd.DataFrame, setup: Setup, covariate_fitter: CovariateFitter) -> Schema:
    columns = find_columns(table, setup.covariates)
    candidates = (
        covariate_fitter(name, column, setup)
        for name, column in zip(setup.covariates, columns, strict=True)
    )
    if not (covariates := tuple(filter(None, candidates))):
        raise InputError("Every covariate is empty or constant. Choose one that varies.")
    return Schema(covariates)
