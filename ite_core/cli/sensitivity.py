"""Show what would change the decision: confounding, missing results, price, estimator and seed."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ite_core.cli.inputs import add_table_options, read_study_analysis
from ite_core.cli.terminal import print_sections
from ite_core.cli.utility_options import (
    add_utility_options,
    build_economics,
    fit_alternative_models,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path, help="the table that the model was fitted to")
    add_table_options(parser, is_training_study=True)
    add_utility_options(parser)
    parser.add_argument("--quick", action="store_true", help="fit no other estimator or seed")


def run(arguments: Namespace) -> None:
    from ite_core.decision.population.sensitivity import analyse_sensitivity
    from ite_core.model import load
    from ite_core.reporting.sections.sensitivity import build_sensitivity_section

    model = load(arguments.model)
    economics = build_economics(model, arguments)
    analysis = read_study_analysis(model, arguments.file, arguments)
    alternative_models = [] if arguments.quick else fit_alternative_models(model, analysis.study)
    result = analyse_sensitivity(analysis, economics, alternative_models)
    print_sections([build_sensitivity_section(model, economics, result)])
