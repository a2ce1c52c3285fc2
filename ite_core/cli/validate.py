"""Check a model against a new cohort, and perhaps record the check or recalibrate."""

import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from ite_core.cli.inputs import (
    add_table_options,
    parse_missing_codes,
    read_joined_table,
    read_study_analysis,
)
from ite_core.cli.terminal import (
    check_output_path,
    print_sections,
    print_to_stderr,
    show_progress_bar,
)
from ite_core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path)
    add("file", type=Path, help="a table with the model's covariates, arm and outcomes")
    add_table_options(parser, is_training_study=True)
    add("--by", metavar="COLUMN", help="also give the figures for each site")
    add("--randomised", action=BooleanOptionalAction, help="default: as in the model's study")
    add("--missing", action="append", metavar="COLUMN=A,B", help="codes for unknown; repeatable")
    add("--vouched", metavar="A,B", help="columns to take as they stand, whatever they look like")
    add(
        "--leave-trial-out",
        action="store_true",
        help="refit without each trial in turn; the file is then the model's own table",
    )
    add("--json", action="store_true", help="everything, as JSON")
    add("--out", type=Path, metavar="MODEL", help="save the model with a record of this check")
    add("--name", help="what the record calls this cohort, such as its place and years")
    add("--recalibrate", action="store_true", help="make that a new version, fitted to its level")


def run(arguments: Namespace) -> None:
    from ite_core._util.text import split_list
    from ite_core.model import load
    from ite_core.reporting.sections.external_validation import (
        build_cohort_sections,
        build_verdict_section,
    )
    from ite_core.validation.declarations import CohortDeclarations
    from ite_core.validation.verdict import serialise_validation

    if arguments.leave_trial_out:
        _run_trial_validation(arguments)
        return
    if arguments.setup:
        raise InputError("--setup applies only with --leave-trial-out.")
    check_output_path(arguments.out, arguments.file, arguments.model, *arguments.join)
    if (arguments.name or arguments.recalibrate or arguments.out) and not (
        arguments.name and arguments.out
    ):
        raise InputError("To record a check or recalibrate, give both --name and --out.")
    model = load(arguments.model)
    table = read_joined_table(arguments.file, arguments, model.setup.steps)
    for notice in table.attrs.get("notices", []):
        print_to_stderr(f"notice: {notice}")
    declarations = CohortDeclarations(
        arguments.randomised,
        parse_missing_codes(arguments.missing or []),
        split_list(arguments.vouched or ""),
    )
    validation, verdict = model.evaluate_cohort(table, arguments.by, declarations)
    if arguments.out:
        checked_model = model.with_check(arguments.name, validation, verdict)
        if arguments.recalibrate:
            checked_model = checked_model.recalibrate(table, arguments.name, **vars(declarations))
        checked_model.save(arguments.out)
    if arguments.json:
        print(json.dumps(serialise_validation(model, validation, verdict), indent=2))
    else:
        print_sections([*build_cohort_sections(model, validation), build_verdict_section(verdict)])


def _run_trial_validation(arguments: Namespace) -> None:
    from ite_core.model import load
    from ite_core.reporting.sections.trials import build_trial_validation_section
    from ite_core.trial_validation import validate_by_trial

    for name in ("by", "randomised", "missing", "vouched", "out", "name", "recalibrate"):
        if getattr(arguments, name):
            raise InputError(f"--{name} applies to a new cohort, and not to --leave-trial-out.")
    model = load(arguments.model)
    study = read_study_analysis(model, arguments.file, arguments).study
    with show_progress_bar() as progress:
        rows = validate_by_trial(study, model.estimator, model.seed, model.settings, progress)
    if arguments.json:
        print(json.dumps(rows, indent=2))
    else:
        print_sections([build_trial_validation_section(model, rows)])
