"""List the bundled studies, or write one out as CSV."""

import sys
from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="write this study's table to standard output")
    parser.add_argument("--setup", action="store_true", help="write its set-up file instead")


def run(arguments: Namespace) -> None:
    from ite_core.datasets.catalogue import STUDY_NAMES, load_study
    from ite_core.exports import to_csv
    from ite_core.study.overview import format_design
    from ite_core.study.setup_file import dump_setup

    if arguments.name:
        study = load_study(arguments.name)
        table = study.table.assign(design=format_design(study.setup))
        sys.stdout.write(dump_setup(study.setup) if arguments.setup else to_csv(table))
        return
    for name in STUDY_NAMES:
        study = load_study(name)
        about = study.setup.about
        print(f"{name}: {about.title} ({len(study):,} patients; {format_design(study.setup)})")
        print(f"  {about.description}\n  Credit: {about.credit}\n  Terms: {about.terms}\n")
