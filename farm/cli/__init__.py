"""The `farm` command. Errors become messages and exit statuses here, and nowhere else."""

import atexit
import contextlib
import errno
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from farm import __version__
from farm.cli.console import note, said_json, say, say_json
from tasks.errors import FarmError, InputError, Unreachable

if TYPE_CHECKING:
    from typer import Typer

# Module -> its commands. Only the module that is asked for is imported.
COMMANDS = {
    "build": ("build", "wait", "retry", "cancel"),
    "wrap": ("wrap",),
    "run": ("run",),
    "status": ("status", "logs", "explain", "replay"),
    "fleet": ("worker", "workers", "drain", "gc", "doctor"),
    "monitor": ("monitor",),
    "init": ("init",),
    "profile": ("profile",),
    "bisect": ("bisect",),
    "history": ("history",),
    "sk": ("sk",),
}


def create_app(command: str | None = None) -> "Typer":
    """Make the CLI, with all commands or with just those in the module of `command`."""
    # Imported here, so that `main` has made garbage collection rare first.
    import typer

    def show_version(asked: bool) -> None:
        if asked:
            say(f"farm {__version__}")
            raise typer.Exit

    modules = [module for module, names in COMMANDS.items() if command in names]
    app = typer.Typer(
        name="farm",
        no_args_is_help=True,
        add_completion=not modules,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )

    @app.callback(epilog="Example: farm init kernels my_ops && farm build my_ops --arch host")
    def farm(
        version: Annotated[
            bool, typer.Option("--version", callback=show_version, is_eager=True, help="Show the version.")
        ] = False,
    ) -> None:
        """A build farm for Ascend NPU operators.

        Exit status: 0 all passed; 1 something ran and did not pass; 2 bad usage or input; 3 broker or store
        unreachable.
        """

    for module in modules or COMMANDS:
        app.add_typer(importlib.import_module(f"farm.cli.{module}").app)
    return app


def _fail_in_json(error: str, exit_status: int) -> None:
    if "--json" in sys.argv and sys.argv[1] not in ("wrap", "run"):
        say_json({"schema": 1, "status": "error", "error": error, "exit_status": exit_status})


def _run() -> None:
    try:
        create_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="farm")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Unreachable(
            f"{error.filename or 'a file'} cannot be written: {error.strerror}. Free some space in FARM_HOME and "
            "TMPDIR, or set them to a larger disk."
        ) from None


def _prepare_quick_exit() -> Callable[[int], None]:
    """Return a function that takes the exit status, so that `farm build` ends without freeing every module and object.

    Threads are still joined first, and exit handlers that are registered from now on still run. A plugin, or a program
    that calls `main`, may count on more than that, so they get Python's whole exit.
    """
    from farm.settings import plugins

    statuses: list[int] = []

    def leave() -> None:
        with contextlib.suppress(OSError, ValueError, AttributeError):  # Python reports a stream that cannot be used.
            if statuses:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(statuses[0])

    program = os.path.basename(getattr(sys.modules["__main__"], "__file__", ""))
    if (program, *sys.argv[1:2]) == ("farm", "build") and not plugins():
        atexit.register(leave)
    return statuses.append


def main() -> None:
    # Planning makes many small objects and no cycles, and collecting after every 700 took a sixth of a cached build.
    gc.set_threshold(200_000)
    exit_quickly = _prepare_quick_exit()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A CI server ends a job with SIGTERM, and means what Ctrl-C means. A shell starts background jobs with SIGINT
    # ignored, which would leave no way to interrupt them.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        _run()
    except FarmError as error:
        for line in getattr(error, "faults", None) or [str(error)]:
            note(f"error: {line}")
        _fail_in_json(str(error), error.exit_status)
        sys.exit(error.exit_status)
    except SystemExit as leaving:
        if leaving.code == InputError.exit_status and not said_json():
            _fail_in_json("bad usage: standard error says what", InputError.exit_status)
        if isinstance(leaving.code, int):
            exit_quickly(leaving.code)
        raise
    except KeyboardInterrupt:
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    finally:
        gc.freeze()  # Spares the collection at exit.
