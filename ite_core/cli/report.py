"""Write a model's study report as one HTML or Word file."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ite_core.cli.inputs import add_table_options, read_study_analysis
from ite_core.cli.subgroups import add_grouping_options
from ite_core.cli.terminal import check_output_path
from ite_core.cli.utility_options import (
    add_utility_options,
    build_economics,
    fit_alternative_models,
)
from ite_core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path)
    add("--data", type=Path, metavar="FILE", help="the study's table, for policies and Table 1")
    add_table_options(parser, is_training_study=True)
    add_utility_options(parser)
    add_grouping_options(parser)
    add("--refit", action="store_true", help="also try other estimators and seeds")
    add("--budget", type=float, metavar="N", help="extra spending on the eligible patients")
    add("--eligible", type=int, default=1000, metavar="N", help="patients; default: 1000")
    add("--draws", type=Path, metavar="ZIP", help="also write draws for BCEA and dampack")
    add("--out", type=Path, required=True, metavar="FILE", help=".html, or .docx for Word")


def run(arguments: Namespace) -> None:
    from ite_core._util.files import write_atomically
    from ite_core.decision.population.budget import Budget
    from ite_core.decision.study_results import AnalysisRequests, compute_study_results
    from ite_core.model import load
    from ite_core.reporting.sections.study import build_study_report
    from ite_core.reporting.writers.draws import build_draws_archive
    from ite_core.reporting.writers.html import render_html
    from ite_core.reporting.writers.word import render_docx

    for output_path in (arguments.out, arguments.draws):
        check_output_path(
            output_path, arguments.model, arguments.data, arguments.setup, *arguments.join
        )
    if arguments.draws and arguments.draws.resolve() == arguments.out.resolve():
        raise InputError("--draws and --out name the same file. Give each its own.")
    if arguments.budget is not None and not arguments.data:
        raise InputError("A budget is shared among the study's patients. Give them with --data.")
    if (arguments.by or arguments.site or arguments.refit) and not arguments.data:
        raise InputError("Subgroups, sites and other fits need the study. Give it with --data.")
    model, results = load(arguments.model), None
    economics = build_economics(model, arguments)
    budget = Budget(arguments.budget, arguments.eligible)
    files = {arguments.draws: build_draws_archive(model, economics)} if arguments.draws else {}
    if arguments.data:
        analysis = read_study_analysis(model, arguments.data, arguments)
        requests = AnalysisRequests(dict(arguments.by), arguments.site)
        alternatives = fit_alternative_models(model, analysis.study) if arguments.refit else []
        results = compute_study_results(analysis, economics, budget, requests, alternatives)
    report = build_study_report(model, economics, results)
    is_word = arguments.out.suffix.lower() == ".docx"
    files[arguments.out] = render_docx(report) if is_word else render_html(report).encode()
    for path, content in files.items():
        write_atomically(path, content)
    if results is None:
        print("Without --data, the report has no baseline table or policies.", file=sys.stderr)
