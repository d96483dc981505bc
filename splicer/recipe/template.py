"""A cut's `template`, the `defines` that choose its shape, and the [tolerance] that its outputs may have."""

from dataclasses import dataclass, replace

from splicer.support.gpus import Gpu
from splicer.support.tables import Table

TEMPLATE_NAMES = ("swin_encoder", "swin_decoder")
PLANE = 32  # channels in one plane of a token buffer, and in one step of a product
_MOST_CHANNELS = 160
_COUNTS = {"HEADS": 8, "BRANCHES": 32}  # the most of each


@dataclass(frozen=True)
class TemplateSpec:
    """`outer_width` is the encoder's merged output's, or the decoder's half-size input's."""

    name: str
    width: int
    outer_width: int
    heads: int
    branches: int
    preset: str = "E"
    is_exact: bool = True
    packs_once: bool = False
    is_shader: bool = False  # it is GLSL for d4r's Vulkan engine, and not HIP
    is_portable: bool = False  # a shader's products pass through shared memory, and so rely on no driver's layout

    def gpu_for(self, target: Gpu) -> Gpu:
        """A portable shader asks a driver only for products of f16."""
        return replace(target, native_fp8=False) if self.is_portable else target

    @property
    def stage(self) -> str:
        return self.name.removeprefix("swin_")

    @property
    def is_encoder(self) -> bool:
        return self.stage == "encoder"

    @property
    def sizes(self) -> dict[str, int]:
        """By the names of their defines."""
        outer = _outer_define(self.name)
        return {"WIDTH": self.width, outer: self.outer_width, "HEADS": self.heads, "BRANCHES": self.branches}


def read_template(cut: Table) -> TemplateSpec | None:
    if "template" not in cut:
        if "language" in cut:
            raise cut.error("language", "`language` is for a `template` body", "remove it")
        return None
    name = cut.choice("template", TEMPLATE_NAMES)
    defines = cut.table("defines")
    if not cut.get("whole", bool, False):
        raise cut.error("template", "a template replaces the whole kernel", "write `whole = true`, and no other range")
    for key in ("live_in", "live_out", "environment", "convention"):
        if key in cut:
            raise cut.error(key, f"a template makes no call, so it has no `{key}`", "remove it")
    is_encoder = name == "swin_encoder"
    outer = _outer_define(name)
    is_shader = cut.choice("language", ("hip", "glsl"), "hip") == "glsl"
    of_language = "PRODUCTS" if is_shader else "PACK_ONCE"
    defines.allow(["WIDTH", outer, *_COUNTS, "ARITHMETIC", of_language, *([] if is_encoder else ["PRESET"])])
    width = _channels(defines, "WIDTH", 64 if is_encoder else 32, _MOST_CHANNELS)
    return TemplateSpec(
        name=name,
        width=width,
        outer_width=_channels(defines, outer, width + PLANE, 2 * _MOST_CHANNELS),
        heads=_count(defines, "HEADS", 2),
        branches=_count(defines, "BRANCHES", width // 8),
        preset=defines.choice("PRESET", ("D", "E"), "E"),
        is_exact=defines.choice("ARITHMETIC", ("exact", "mix"), "exact") == "exact",
        packs_once=defines.get("PACK_ONCE", bool, False),
        is_shader=is_shader,
        is_portable=defines.choice("PRODUCTS", ("elements", "shared"), "elements") == "shared",
    )


def _outer_define(name: str) -> str:
    return "MERGED_WIDTH" if name == "swin_encoder" else "INPUT_WIDTH"


def _channels(defines: Table, key: str, default: int, most: int) -> int:
    value = defines.get(key, int, default)
    if value % PLANE or not PLANE <= value <= most:
        raise defines.error(key, f"`{key}` is {value}", f"it must be a multiple of {PLANE}, up to {most}")
    return value


def _count(defines: Table, key: str, default: int) -> int:
    value = defines.get(key, int, default)
    if not 1 <= value <= _COUNTS[key]:
        raise defines.error(key, f"`{key}` is {value}", f"it must be from 1 to {_COUNTS[key]}")
    return value


@dataclass(frozen=True)
class Tolerance:
    """Each output must meet every bound that is stated."""

    ulps: int | None  # the most that any element may be off
    psnr: float | None  # the least, in dB

    def __str__(self) -> str:
        bounds = [] if self.ulps is None else [f"at most {self.ulps:,} ulps"]
        return " and ".join(bounds + ([] if self.psnr is None else [f"at least {self.psnr:g} dB"]))


def read_tolerance(recipe: Table, *, may_differ: bool) -> Tolerance | None:
    if "tolerance" not in recipe:
        return None
    if not may_differ:
        hint = "any other body must match its live-outs bit for bit; remove [tolerance]"
        raise recipe.error("tolerance", "a tolerance is for a `template`, or a generated body that is `relaxed`", hint)
    table = recipe.table("tolerance")
    table.allow(["ulps", "psnr"])
    if not table.values:
        raise table.error(None, "the tolerance states no bound", "add `ulps`, `psnr` or both")
    tolerance = Tolerance(table.optional("ulps", int), table.optional("psnr", float))
    for key, value in (("ulps", tolerance.ulps), ("psnr", tolerance.psnr)):
        if value is not None and not 0 <= value < float("inf"):
            raise table.error(key, f"`{key}` is {value}", "it must be finite, and cannot be negative")
    return tolerance
