"""`fartensor run`: a NumPy program on the server, with no change to it."""

import atexit
import os
import sys
from contextlib import ExitStack, suppress
from functools import partial
from typing import Annotated

import typer

from fartensor._cli import interpreter, workers
from fartensor._cli.remote import NO_SERVER
from fartensor._core import connections
from fartensor._display.profiling import profile
from fartensor_protos.errors import Error

SETTINGS = {"allow_interspersed_args": False}
"""What follows the script's name is the script's."""

_REPORT_ROWS = 25


def run(
    context: typer.Context,
    script: Annotated[str, typer.Argument(help="A file, a folder or a zip file, as for python.")],
    args: Annotated[list[str] | None, typer.Argument(help="The script's own.")] = None,
    module: Annotated[bool, typer.Option("-m", help="SCRIPT is a module's name.")] = False,
    report: Annotated[
        bool, typer.Option("--profile", help="At the end, show what ran where, by line.")
    ] = False,
) -> None:
    """Run a NumPy script on the server that FARTENSOR_URL names, or on a private one."""
    context.obj.append(partial(_start, script, args or [], module, report))


def _start(script: str, args: list[str], module: bool, report: bool) -> None:
    program = interpreter.Program(script, args, module)
    if report:
        _report_at_exit()
    workers.redirect_with_workers(program.folder)
    program.run()


def _report_at_exit() -> None:
    """Only then have the program's threads and exit handlers finished."""
    block, process = ExitStack(), os.getpid()
    try:
        session = connections.current_session()
        measured = block.enter_context(profile(session))
    except Error as error:
        print(f"fartensor run: {error}", file=sys.stderr)
        sys.exit(NO_SERVER)
    place = f"On {connections.resolve_device(None, session)} at {session.url}"

    @atexit.register
    def show() -> None:
        if os.getpid() == process:
            with suppress(Error, KeyboardInterrupt):  # The waits are known without the server.
                block.close()
            print("", place, measured.table(_REPORT_ROWS), sep="\n", file=sys.stderr)
