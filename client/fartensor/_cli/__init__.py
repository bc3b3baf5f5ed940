"""The `fartensor` command. Other packages add theirs through the `fartensor.commands` group."""

import sys
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Annotated

import typer

from fartensor._cli import jobs, run, status, store
from fartensor._cli.remote import as_command
from fartensor_protos.version import VERSION


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"fartensor {VERSION}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Remote tensors that run NumPy-style code on a server."""


def application() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # They can print local variables, and one is the token.
    )
    for own in (status.status, store.ls, store.put, store.get, store.rm, jobs.jobs):
        app.command()(as_command(own))
    app.command(context_settings=run.SETTINGS)(run.run)
    for command in entry_points(group="fartensor.commands"):
        joining = command.load()
        if isinstance(joining, typer.Typer):
            app.add_typer(joining, name=command.name)
        else:
            app.command(command.name)(joining)
    return app


def main() -> None:
    # A user's program runs once Typer has finished, or Typer would take its errors and Ctrl-C.
    programs: list[Callable[[], None]] = []
    hook = sys.excepthook
    try:
        application()(prog_name="fartensor", obj=programs)
    except SystemExit:
        if not programs:
            raise
    sys.excepthook = hook
    programs[0]()
