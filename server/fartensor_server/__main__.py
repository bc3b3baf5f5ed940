"""`python -m fartensor_server` is `fartensor serve`. The embedded server starts this way."""

import typer

from fartensor_server.app.cli import serve

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)
app()
