"""Writing a recipe again with changes, keeping its comments and layout."""

from pathlib import Path
from typing import Any

import tomlkit

from splicer.recipe.model import Recipe
from splicer.support.files import relative
from splicer.support.tables import with_literal_paths


def editable(recipe: Recipe, folder: Path) -> Any:
    """The recipe as a tomlkit document whose paths hold when it is saved in `folder`."""
    document: Any = tomlkit.parse(with_literal_paths(recipe.table.source.text).replace("\r\n", "\n"))
    if folder.resolve() == recipe.path.parent.resolve():
        return document
    keys = [(document, "launch"), (document["kernel"], "file"), *((cut, "source") for cut in document.get("cut", ()))]
    places: list[tuple[Any, str | int]] = [(holder, key) for holder, key in keys if key in holder]
    for cut in document.get("cut", ()):
        places += [(cut["include"], index) for index in range(len(cut.get("include", ())))]
    for holder, key in places:
        if not Path(holder[key]).is_absolute():
            holder[key] = relative(recipe.table.path(str(holder[key])), folder)
    return document


def as_text(document: Any, recipe: Recipe) -> str:
    return tomlkit.dumps(document).replace("\n", recipe.table.source.newline)
