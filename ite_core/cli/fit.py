"""Fit a model to a table of patients, and save it."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ite_core.cli.inputs import add_table_options, parse_missing_codes, read_joined_table, read_text
from ite_core.cli.terminal import check_output_path, print_to_stderr, show_progress_bar
from ite_core.errors import InputError
from ite_core.outcomes.spec import OutcomeSpec

if TYPE_CHECKING:
    from ite_core.study.study import Study

_REQUIRED_ROLES = ("treatment", "comparator", "outcome", "better", "covariates")
_OPTIONAL_ROLES = ("cost", "id", "randomised")
_OUTCOME_OPTIONS = tuple(option.name for option in fields(OutcomeSpec))
_DESIGN_OPTIONS: dict[str, dict[str, Any]] = {
    "cluster": {"metavar": "COLUMN", "help": "families or sites whose patients are alike"},
    "entry": {"metavar": "COLUMN", "help": "when each patient came under observation"},
    "treatment_time": {"metavar": "COLUMN", "help": "when treatment began; needs --landmark"},
    "landmark": {"metavar": "TIME", "type": float, "help": "compare those still at risk then"},
    "strata": {"metavar": "A,B", "help": "periods or randomisation strata, always adjusted for"},
    "trial": {"metavar": "COLUMN", "help": "each patient's trial, in a table of several"},
    "sample_weight": {"metavar": "COLUMN", "help": "sampling weights, such as a survey's"},
    "population": {
        "choices": ("all", "treated", "overlap"),
        "help": "whom the averages describe; default: all",
    },
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="CSV, TSV, Excel, Parquet, SPSS, Stata or SAS")
    add_table_options(parser)
    add("--setup", type=Path, help="a saved set-up file, in place of the column options")
    add("--treatment", metavar="COLUMN", help="the arm that each patient received")
    add("--comparator", metavar="VALUE", help="the arm that the others are compared with")
    add("--outcome", metavar="COLUMN")
    add("--better", choices=("higher", "lower"), help="which direction of the outcome is good")
    add("--covariates", metavar="A,B", help="columns that were known before treatment")
    for option in fields(OutcomeSpec):
        add(f"--{option.name.replace('_', '-')}", **option.metadata)
    add("--missing", action="append", metavar="COLUMN=A,B", help="codes for unknown; repeatable")
    add("--vouched", metavar="A,B", help="columns to take as they stand, whatever they look like")
    add("--cost", metavar="COLUMN")
    add("--id", metavar="COLUMN", help="each patient's identifier")
    add("--categories", metavar="A,B", help="covariates whose numbers are labels, such as site")
    add("--randomised", action="store_true", help="arms were allocated at random")
    add("--estimator", default="auto", metavar="NAME", help="default: auto")
    add("--seed", type=int, default=0, metavar="N")
    add("--out", type=Path, required=True, metavar="MODEL")
    design_group = parser.add_argument_group("design", "These can also amend --setup.")
    for name, options in _DESIGN_OPTIONS.items():
        design_group.add_argument(f"--{name.replace('_', '-')}", **options)


def run(arguments: Namespace) -> None:
    from ite_core.cli.summary import format_summary
    from ite_core.fitting import fit
    from ite_core.study.check import check_study

    check_output_path(arguments.out, arguments.file, arguments.setup, *arguments.join)
    study = _build_study(arguments)
    for number, effect in enumerate(study.prepared.effects, 1):
        print_to_stderr(f"step {number}: {effect.step.describe()}. {' '.join(effect.lines())}")
    findings = check_study(study)
    for finding in findings:
        print_to_stderr(f"{finding.level}: {finding.text}")
    if blocked := ",".join(str(finding.column) for finding in findings if finding.stops):
        raise InputError(
            f"Nothing was fitted, because of the warning on {blocked}. Mend that or, if all is as "
            f"it should be, add --vouched {blocked!r}."
        )
    with show_progress_bar() as progress:
        model = fit(study, arguments.estimator, arguments.seed, progress=progress)
    model.save(arguments.out)
    print(format_summary(model))


def _build_study(arguments: Namespace) -> Study:
    from ite_core._util.text import split_list
    from ite_core.study.study import Study

    roles = {
        name: getattr(arguments, name)
        for name in _REQUIRED_ROLES + _OPTIONAL_ROLES + _OUTCOME_OPTIONS
    }
    vouched, missing = (
        split_list(arguments.vouched or ""),
        parse_missing_codes(arguments.missing or []),
    )
    design: dict[str, Any] = {
        name: tuple(split_list(value)) if name == "strata" else value
        for name in _DESIGN_OPTIONS
        if (value := getattr(arguments, name)) is not None
    }
    # These two can also complete a set-up file.
    events, fatal = roles.pop("event"), roles.pop("fatal")
    event = events[0] if events and len(events) == 1 else events
    if arguments.setup:
        from ite_core.study.setup_file import parse_setup

        conflict = "--setup already names the columns. Leave out the column options."
        if any(roles.values()) or arguments.categories:
            raise InputError(conflict)
        setup = parse_setup(read_text(arguments.setup))
        if event is not None and setup.event is not None:
            raise InputError(conflict)
        setup = replace(setup, vouched=(*setup.vouched, *vouched), missing=setup.missing | missing)
        setup = replace(setup, **design)
        if fatal is not None:
            setup = replace(setup, fatal=fatal)
        if event is not None:
            setup = replace(setup, event=event)
        table = read_joined_table(arguments.file, arguments, setup.steps)
        return Study.from_setup(table, setup).apply_current_rules()
    if missing_options := [f"--{name}" for name in _REQUIRED_ROLES if roles[name] is None]:
        raise InputError(
            f"Give {', '.join(missing_options)}, or a --setup file. None has a default."
        )
    roles = {name: value for name, value in roles.items() if value is not None}
    for name in roles.keys() & {"covariates", "competing"}:
        roles[name] = split_list(roles[name])
    roles |= {"event": event, "fatal": fatal}
    types = dict.fromkeys(split_list(arguments.categories or ""), "category")
    table = read_joined_table(arguments.file, arguments)
    return Study(table, types=types, missing=missing, vouched=vouched, **roles, **design)
