"""The `splice` command."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from splicer import __version__
from splicer.cli.output import print_json, show_diagnostics
from splicer.cli.streams import guard_streams, is_closed_pipe, output_failure
from splicer.support.errors import Diagnostic, Exit, SpliceError
from splicer.support.exhaustion import reporting_exhaustion, spare_address_space

# In the order of `--help`. Each is a module of this package with a function of the same name.
COMMANDS: tuple[str, ...] = (
    "port",
    "extract",
    "phases",
    "new",
    "check",
    "build",
    "run",
    "verify",
    "diff",
    "oracle",
    "compare",
    "lift",
    "install",
    "doctor",
    "rebase",
    "pack",
    # one a line
)


def make_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(splice)
    for name in commands:
        app.command(name)(getattr(import_module(f"{__name__}.{name}"), name))
    return app


def __getattr__(name: str) -> typer.Typer:
    """`app` has every command, and is made only for those who ask."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return make_app()


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"splice {__version__}")
        raise typer.Exit


def splice(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Cut the matrix phases out of NVIDIA PTX, call native AMD code instead, and prove the result unchanged.

    Exit status: 0 done or identical, 1 unsafe or different, 2 bad input, 3 inconclusive.
    """


def main() -> None:
    spare_address_space()
    guard_streams()
    # A parsed kernel is a large graph that lives to the end, so collecting often, or on the way out, finds nothing.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    status = dispatch(sys.argv[1:])
    failure = output_failure()
    if failure and not is_closed_pipe(failure):
        message = f"cannot write to standard output: {failure.strerror}"
        hint = "send it elsewhere; the command itself ran to its end"
        show_diagnostics([Diagnostic("unwritable", message, hint=hint)], "error")
        status = status or Exit.BAD_INPUT
    sys.exit(status)


def dispatch(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    # Setting up all commands would take a tenth of a quick one's time.
    app = make_app(arguments[:1]) if arguments and arguments[0] in COMMANDS else make_app()
    try:
        with reporting_exhaustion():
            return int(app(arguments, prog_name="splice", standalone_mode=False) or Exit.DONE)
    except SpliceError as error:
        failure = error
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        if not arguments:
            typer.echo(message, err=True)
            return Exit.BAD_INPUT
        failure = SpliceError(message, code="usage", hint="see `splice --help`, or `splice COMMAND --help`")
    except typer.Abort:
        return 130
    if "--json" in arguments:
        print_json(failure.to_json())
    else:
        show_diagnostics(failure.diagnostics, "error")
    return failure.exit_code
