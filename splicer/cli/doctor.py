from typing import TYPE_CHECKING

from splicer.cli.options import Zluda
from splicer.cli.output import Json, console, finish, table, working
from splicer.support.errors import Exit

if TYPE_CHECKING:
    from splicer.api.doctor import Health

_STYLES = {"ok": "green", "absent": "yellow", "failed": "bold red"}


def doctor(zluda: Zluda = None, as_json: Json = False) -> None:
    """Try the compiler and the executor, and say which optional tools are here."""
    from splicer.api import doctor as api

    with working("trying the tools"):
        health = api.doctor(zluda=zluda)
    finish(health, as_json, _show, Exit.DONE if health.ok else Exit.FAILED)


def _show(health: "Health") -> None:
    from rich.text import Text

    rows = table("check", "status", "detail")
    for check in health.checks:
        rows.add_row(check.name, Text(check.status, _STYLES[check.status]), check.detail)
    console().print(rows)
