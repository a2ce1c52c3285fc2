"""Parse the command line, and turn bad input into a message and exit code 2."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from ite_core._util.startup import defer_garbage_collection
from ite_core.cli import (
    benchmark,
    datasets,
    explain,
    fit,
    predict,
    prepare,
    report,
    sensitivity,
    standardise,
    subgroups,
    summary,
    validate,
)
from ite_core.cli.terminal import SanitisedOutput, print_to_stderr
from ite_core.errors import InputError

# Each has a docstring for its help, `add_arguments(parser)` and `run(arguments)`.
COMMANDS = (
    prepare,
    fit,
    predict,
    explain,
    report,
    summary,
    subgroups,
    sensitivity,
    validate,
    standardise,
    benchmark,
    datasets,
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="ite", description="What each treatment does to health and cost. For research use."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    atexit.register(gc.freeze)  # skips the final garbage collection, which takes about a second
    try:
        with defer_garbage_collection(), redirect_stdout(SanitisedOutput(sys.stdout)):
            arguments.run(arguments)
    except InputError as error:
        for line in f"ite: {error}".split("\n"):
            print_to_stderr(line)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `ite predict ... | head`
        return 141
    return 0
