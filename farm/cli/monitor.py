"""`farm monitor`."""

import typer

app = typer.Typer()
