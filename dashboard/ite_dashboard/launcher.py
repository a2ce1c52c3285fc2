"""Open the dashboard, or serve a clinic. Either listens on 127.0.0.1 only."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ite_core._util.startup import defer_garbage_collection
from ite_core.errors import InputError, check_integer


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse_arguments(argv)
    # Idle BLAS threads busy-wait between small matrix products, which slows other sessions.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        if _is_token_command(arguments):
            _manage_tokens(arguments)
        else:
            _run_server(arguments)
    except InputError as error:
        print(f"ite-dashboard: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        pass
    return 0


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ite-dashboard", description=__doc__)
    add = parser.add_argument
    add("--port", type=int, metavar="N", help="default: the first free from 8501")
    add("--no-browser", action="store_true", help="only print the address")
    add("--model", type=Path, help="show only this model's Patient page")
    add("--clinic", type=Path, metavar="SETTINGS", help="serve locked models to those who sign in")
    tokens = parser.add_argument_group("tokens for record systems, with --clinic")
    add = tokens.add_mutually_exclusive_group().add_argument
    add("--add-token", nargs="+", metavar=("NAME", "MODEL"), help="default: for every model")
    add("--revoke-token", metavar="NAME", help="at once, even while the server runs")
    add("--list-tokens", action="store_true", help="their names and models")
    arguments = parser.parse_args(argv)
    if _is_token_command(arguments) and not arguments.clinic:
        parser.error("tokens belong to a clinic: give --clinic too")
    return arguments


def _is_token_command(arguments: argparse.Namespace) -> bool:
    return bool(arguments.add_token) or arguments.revoke_token is not None or arguments.list_tokens


def _run_server(arguments: argparse.Namespace) -> None:
    if arguments.port is not None:
        check_integer("port", arguments.port, 0, 65_535)
    with defer_garbage_collection():
        from ite_dashboard.server.serving import serve_site

        if arguments.clinic:
            from ite_dashboard.clinic.clinic import Clinic
            from ite_dashboard.clinic.site import create_clinic_site

            site = create_clinic_site(
                Clinic(arguments.clinic, arguments.model), not arguments.no_browser
            )
        else:
            from ite_dashboard.server.token_auth import create_local_site

            site = create_local_site(arguments.model, not arguments.no_browser)
    serve_site(site, arguments.port)


def _manage_tokens(arguments: argparse.Namespace) -> None:
    from ite_dashboard.clinic.clinic import Clinic

    clinic = Clinic(arguments.clinic)
    if arguments.add_token:
        print(clinic.add_token(*arguments.add_token))
    elif arguments.list_tokens:
        for principal in clinic.tokens.list_principals():
            print(f"{principal.name}: {' '.join(sorted(principal.models))}")
    else:
        clinic.revoke_token(arguments.revoke_token)
