"""Rendering of `templates/`, from which all generated text comes."""

import json
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from splicer.support.bundled import INCLUDE, TEMPLATES

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)


def macros(template: str) -> Any:
    """A template's macros as attributes, for text that is generated a piece at a time."""
    return _environment().get_template(template).module


def comment_text(text: object) -> str:
    """A user's text made harmless inside a one-line comment of C, PTX or TOML."""
    return re.sub(r"[^ -~]|\\|\*/", "?", str(text))


def is_in_headers(name: str) -> bool:
    """Whether the code of the headers that bodies include has this word."""
    return name in _header_words()


@cache
def _header_words() -> frozenset[str]:
    text = "\n".join(path.read_text(encoding="utf-8") for path in (INCLUDE / "splice").rglob("*.h"))
    return frozenset(re.findall(r"\w+", re.sub(r"//.*", "", text)))


@cache
def _environment() -> "Environment":
    # Imported late, since `check` loads the modules that render but often renders nothing.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        autoescape=select_autoescape(["html", "html.j2", "svg.j2"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["comment"] = comment_text
    environment.filters["quoted"] = lambda text: json.dumps(str(text), ensure_ascii=False)
    environment.tests["in_headers"] = is_in_headers
    return environment
