"""Show ratios, and effects and prediction in subgroups of a model's own study."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from ite_core.cli.inputs import add_table_options, read_study_analysis
from ite_core.cli.terminal import print_sections
from ite_core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path, help="the table that the model was fitted to")
    add_table_options(parser, is_training_study=True)
    add_grouping_options(parser)


def add_grouping_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        type=_parse_grouping,
        action="append",
        default=[],
        metavar="COLUMN[=A,B]",
        help="subgroups by this column, with a number cut at A and B; may be repeated",
    )
    parser.add_argument("--site", metavar="COLUMN", help="discrimination and calibration by site")


def _parse_grouping(text: str) -> tuple[str, list[float] | None]:
    name, separator, cut_points = text.partition("=")
    try:
        return name, [float(cut) for cut in cut_points.split(",")] if separator else None
    except ValueError:
        raise ArgumentTypeError("write a column, or one with its cuts, such as age=65,75") from None


def run(arguments: Namespace) -> None:
    from ite_core.model import load
    from ite_core.reporting.sections import prediction
    from ite_core.reporting.sections.ratios import build_ratios_section, build_subgroup_sections

    if not arguments.by and not arguments.site:
        raise InputError("Name a column with --by or --site.")
    model = load(arguments.model)
    analysis = read_study_analysis(model, arguments.file, arguments)
    subgroups = analysis.estimate_subgroup_effects(dict(arguments.by))
    sections = [build_ratios_section(model), *build_subgroup_sections(model, subgroups)]
    if arguments.site:
        sections += [
            prediction.build_prediction_section(
                model, analysis.performances, prediction.HELD_OUT_LABEL
            ),
            prediction.build_sites_section(model, *analysis.evaluate_sites(arguments.site)),
        ]
    print_sections(sections)
