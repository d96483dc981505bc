"""The recipe that a person wrote for an entry: in ./recipes, or by editing a kept one."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from splicer.port.drafts import edited_files, file_digest, recipe_files
from splicer.port.survey import SurveyedEntry
from splicer.ptx.syntax import NAME
from splicer.recipe import read_recipe
from splicer.support import bundled
from splicer.support.errors import Diagnostic, Refused, SpliceError
from splicer.support.files import read_source
from splicer.support.outputs import sha256_of

USERS_FOLDER = Path("recipes")
_UNUSED = "unused-recipe"


@dataclass(frozen=True)
class WrittenRecipe:
    """One that a person wrote or changed. If it cannot be read, it claims the entries that its text names."""

    path: Path
    is_kept: bool  # it lies among port's own
    patterns: Collection[str]
    sha256: str | None = None
    error: SpliceError | None = None

    def covers(self, entry: SurveyedEntry) -> bool:
        return any(fnmatchcase(entry.entry, pattern) for pattern in self.patterns)

    def precedence(self, entry: SurveyedEntry) -> tuple[bool, bool, bool]:
        """./recipes comes first, then a name before a pattern, then one that is pinned to this very module."""
        return self.is_kept, entry.entry not in self.patterns, self.sha256 != entry.sha256


class WrittenRecipes:
    """Those in ./recipes, and those among the kept that are not as we wrote them."""

    def __init__(self, kept: Path, entries: Sequence[SurveyedEntry]) -> None:
        self._entries = entries
        self._recipes: list[WrittenRecipe] = []
        self._passed_over: list[Diagnostic] = []
        self._used: set[Path] = set()
        if USERS_FOLDER.resolve() != kept.resolve():
            for path in self._without_a_clones(recipe_files(USERS_FOLDER)):
                self._add(path, is_kept=False)
        for path in edited_files(kept):
            self._add(path, is_kept=True)

    def covers(self, entry: SurveyedEntry) -> bool:
        return any(recipe.covers(entry) for recipe in self._recipes)

    def choose(self, entry: SurveyedEntry) -> WrittenRecipe | None:
        """Two with equal claims are refused."""
        claims = [recipe for recipe in self._recipes if recipe.covers(entry) and not self._is_for_twin(recipe, entry)]
        if not claims:
            return None
        best = min(recipe.precedence(entry) for recipe in claims)
        first, *rivals = [recipe for recipe in claims if recipe.precedence(entry) == best]
        self._used.update(recipe.path for recipe in (first, *rivals))
        if rivals:
            message = f"{first.path} and {rivals[0].path} are both for this entry"
            raise Refused(message, code="ambiguous-recipe", hint="move one of them away")
        return first

    def warnings(self, ported: Sequence[SurveyedEntry]) -> Iterator[Diagnostic]:
        """Once each of `ported` has had its choice. A sound recipe in ./recipes may well be for another binary."""
        yield from self._passed_over
        for recipe in self._recipes:
            if recipe.path in self._used:
                continue
            if any(recipe.covers(entry) and not self._is_for_twin(recipe, entry) for entry in ported):
                message = f"{recipe.path} is not used, as another recipe for its entry comes first"
                yield Diagnostic(_UNUSED, message, hint="./recipes wins, and a name wins over a pattern")
            elif any(map(recipe.covers, self._entries)):
                continue  # `--entry` left it out
            elif recipe.error:
                fault = recipe.error.diagnostic
                yield Diagnostic(_UNUSED, f"{recipe.path} is not used: {fault.message}", fault.span, fault.hint)
            elif recipe.is_kept:
                message = f"{recipe.path} was edited, and the binary has no entry for it"
                yield Diagnostic(_UNUSED, message, hint="correct its `entry`, or delete it")

    def _is_for_twin(self, recipe: WrittenRecipe, entry: SurveyedEntry) -> bool:
        """Whether it is pinned to another module of this binary that it covers."""
        if recipe.sha256 in (None, entry.sha256):
            return False
        return any(other.sha256 == recipe.sha256 and recipe.covers(other) for other in self._entries)

    def _add(self, path: Path, *, is_kept: bool) -> None:
        try:
            recipe = read_recipe(path)
        except SpliceError as error:
            self._recipes.append(WrittenRecipe(path, is_kept, self._named_in(path), error=error))
            return
        written = WrittenRecipe(path, is_kept, [recipe.entry], recipe.sha256 and recipe.sha256.lower())
        if not (recipe.template and recipe.template.is_shader):
            self._recipes.append(written)
        elif any(map(written.covers, self._entries)):
            message = f"{path} is not used: it makes a Vulkan shader, and `port` installs code objects"
            self._passed_over.append(Diagnostic(_UNUSED, message, hint="give it to `splice verify`"))

    def _named_in(self, path: Path) -> set[str]:
        with suppress(SpliceError):
            text = read_source(path).text
            if "[kernel]" in text:  # a launch file names its entry too
                return set(re.findall(NAME, text)) & {entry.entry for entry in self._entries}
        return set()

    def _without_a_clones(self, paths: list[Path]) -> list[Path]:
        """In a clone of this project, ./recipes holds the bundled recipes, which nobody chose for this binary."""
        ours = {path.name: sha256_of(path) for path in recipe_files(bundled.RECIPES)}
        if not ours.keys() <= {path.name for path in paths}:
            return paths
        message = "./recipes holds the recipes that are bundled with splice, and `port` uses none of those"
        self._passed_over.append(Diagnostic(_UNUSED, message, hint="to use one, copy it to another folder's ./recipes"))
        return [path for path in paths if ours.get(path.name) != file_digest(path)]
