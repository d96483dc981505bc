"""How every command prints: one JSON object or text for people, and progress only on a terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Annotated, NoReturn, Protocol, TypeVar

import typer

from splicer.support.errors import Diagnostic, Exit

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, errors included.")]

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_PIPE_WIDTH = 400


class Result(Protocol):
    def to_json(self) -> Mapping[str, object]: ...


R = TypeVar("R", bound=Result)


def finish(result: R, as_json: bool, show: Callable[[R], None], code: Exit = Exit.DONE) -> NoReturn:
    if as_json:
        print_json(result.to_json())
    else:
        show(result)
    raise typer.Exit(code)


def print_json(value: Mapping[str, object]) -> None:
    sys.stdout.write(json.dumps(value, indent=2) + "\n")


@cache
def console(*, errors: bool = False) -> "Console":
    """Markup is off, so that a name from a user's file is printed as it is. Style with rich's Text instead."""
    from rich.console import Console

    width = None if (sys.stderr if errors else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=errors, markup=False, emoji=False, highlight=False, width=width)


def say(text: str = "", style: str | None = None) -> None:
    console().print(text, style=style, soft_wrap=True)


def show_diagnostics(diagnostics: Iterable[Diagnostic], severity: str) -> None:
    for diagnostic in diagnostics:
        show_message(diagnostic.render(severity), severity)


def say_cost(cost: Mapping[str, int]) -> None:
    """What machine code executed, under the names that `--json` gives it."""
    say("cost, modelled: " + ", ".join(f"{count:,} {key}" for key, count in cost.items()))


def show_message(rendered: str, severity: str) -> None:
    from rich.text import Text

    text = Text(rendered)
    text.stylize(_STYLES[severity], 0, rendered.index("]") + 1)
    text.highlight_regex(r"(?m)(?<=\| ) *\^+.*$", _STYLES[severity])
    console(errors=True).print(text, soft_wrap=True)


def table(*headings: str) -> "Table":
    """A heading that starts with `>` is right-aligned."""
    from splicer.cli.tables import PlainTable

    made = PlainTable(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        made.add_column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
    return made


@contextmanager
def working(description: str) -> Iterator[None]:
    """A spinner on a terminal, and nothing in a pipe."""
    if sys.stderr.isatty():
        with console(errors=True).status(description):
            yield
    else:
        yield
