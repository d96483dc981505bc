"""A recipe's [tolerance]: how far a template's outputs may be from the original's."""

from dataclasses import dataclass

from splicer.support.tables import Table


@dataclass(frozen=True)
class Tolerance:
    """Each output must meet every bound that is stated."""

    ulps: int | None  # the most that any element may be off
    psnr: float | None  # the least, in dB

    def __str__(self) -> str:
        bounds = [] if self.ulps is None else [f"at most {self.ulps:,} ulps"]
        return " and ".join(bounds + ([] if self.psnr is None else [f"at least {self.psnr:g} dB"]))


def read_tolerance(recipe: Table, *, has_template: bool) -> Tolerance | None:
    if "tolerance" not in recipe:
        return None
    if not has_template:
        hint = "any other body must match its live-outs bit for bit; remove [tolerance]"
        raise recipe.error("tolerance", "a tolerance is for a recipe whose cut is a `template`", hint)
    table = recipe.table("tolerance")
    table.allow(["ulps", "psnr"])
    if not table.values:
        raise table.error(None, "the tolerance states no bound", "add `ulps`, `psnr` or both")
    tolerance = Tolerance(table.optional("ulps", int), table.optional("psnr", float))
    for key, value in (("ulps", tolerance.ulps), ("psnr", tolerance.psnr)):
        if value is not None and not 0 <= value < float("inf"):
            raise table.error(key, f"`{key}` is {value}", "it must be finite, and cannot be negative")
    return tolerance
