"""How a captured launch's textures are sampled: as its log says, or else as its network's usually are."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from splicer.launch.capture_folder import TO_CAPTURE_SAMPLING
from splicer.launch.capture_log import TextureCreation
from splicer.launch.model import ADDRESS_MODES, FILTERS
from splicer.support.errors import SpliceError
from splicer.support.tables import Table

SAMPLING_FILE = "sampling.toml"  # beside a launch's manifest; it overrides both

# CUDA's numbers, from CUaddress_mode and the CU_TRSF_ flags.
CUDA_ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")
READ_AS_INTEGER = 0x1
NORMALIZED_COORDINATES = 0x2
_SRGB = 0x10

# The entries of each DLSS network, all of which clamp normalized coordinates, and the arguments that d4r's notes
# report as filtered. The first row that matches holds.
_NETWORKS: tuple[tuple[str, str, tuple[int, ...]], ...] = (
    ("cuda_dldn_engine_swin_dec*", "the denoiser", (88,)),
    ("cuda_dldn_engine_hkpn_output*", "the denoiser", (392,)),
    ("cuda_dldn_engine_*", "the denoiser", ()),
    ("rr2_*", "the denoiser", ()),
    ("hiluma_engine_input*", "the upscaler", (168, 176, 224)),
    ("hiluma_engine_*", "the upscaler", ()),
    ("dltss_*", "the upscaler", ()),
    ("rrlite_enc0*", "the upscaler", (80, 128, 152, 160)),
    ("rrlite_dec0*", "the upscaler", (64,)),
    ("rrlite_post*", "the upscaler", (0, 56, 80)),
    ("rrlite_downsample*", "the upscaler", (56,)),
    ("rrlite_*", "the upscaler", ()),
)


@dataclass(frozen=True)
class Sampling:
    """`as_integer` is whether texels of whole numbers are not scaled to fractions; None where nothing says."""

    origin: str
    filter: str = "point"
    normalized: bool = False
    address: str = "clamp"
    as_integer: bool | None = None
    is_default: bool = False

    def __str__(self) -> str:
        coordinates = "normalized" if self.normalized else "pixel"
        edges = {"clamp": "clamped", "wrap": "wrapped", "mirror": "mirrored", "border": "zero outside"}[self.address]
        return f"{self.filter} sampling, {coordinates} coordinates, {edges}, {self.origin}"


def default_sampling(kernel: str, argument: int) -> Sampling:
    for pattern, network, filtered in _NETWORKS:
        if fnmatchcase(kernel, pattern):
            filter_name = "linear" if argument in filtered else "point"
            return Sampling(f"the default for {network}", filter_name, normalized=True, is_default=True)
    return Sampling("the default for an unknown network", is_default=True)


def logged_sampling(creation: TextureCreation, default: Sampling) -> Sampling:
    if creation.filter >= len(FILTERS):
        raise _unmodelled(creation, f"the filter {creation.filter}")
    origin = f"from the log {creation.span.source.name}"
    sampling = replace(default, origin=origin, filter=FILTERS[creation.filter], is_default=False)
    if creation.flags is not None:
        if creation.flags & _SRGB:
            raise _unmodelled(creation, "sRGB conversion")
        is_normalized = bool(creation.flags & NORMALIZED_COORDINATES)
        sampling = replace(sampling, normalized=is_normalized, as_integer=bool(creation.flags & READ_AS_INTEGER))
    if creation.address is not None:
        sampling = replace(sampling, address=_address(creation, creation.address, sampling.normalized))
    return sampling


def stated_sampling(table: Table, otherwise: Sampling) -> Sampling:
    table.allow(("filter", "normalized", "address", "as_integer"))
    return Sampling(
        f"from {SAMPLING_FILE}",
        table.choice("filter", FILTERS, otherwise.filter),
        table.get("normalized", bool, otherwise.normalized),
        table.choice("address", ADDRESS_MODES, otherwise.address),
        table.require("as_integer", bool) if "as_integer" in table else otherwise.as_integer,
    )


def describe_sampling(textures: Mapping[str, Sampling]) -> Iterator[str]:
    """One line for the textures that are sampled alike."""
    alike: dict[str, list[str]] = {}
    for name, sampling in textures.items():
        alike.setdefault(str(sampling), []).append(name)
    for text, names in alike.items():
        yield f"{', '.join(names)}: {text}"
    if any(sampling.is_default for sampling in textures.values()):
        yield f"the defaults are right, as no log tells; to be sure, {TO_CAPTURE_SAMPLING}, or write a {SAMPLING_FILE}"


def _address(creation: TextureCreation, codes: Iterable[int], is_normalized: bool) -> str:
    modes = set()
    for code in codes:
        if code >= len(CUDA_ADDRESS_MODES):
            raise _unmodelled(creation, f"the address mode {code}")
        mode = CUDA_ADDRESS_MODES[code]
        modes.add(mode if is_normalized or mode == "border" else "clamp")  # pixel coordinates neither wrap nor mirror
    if len(modes) > 1:
        raise _unmodelled(creation, "one address mode across and another down")
    return modes.pop()


def _unmodelled(creation: TextureCreation, what: str) -> SpliceError:
    hint = f"to run it otherwise, give its `filter`, `normalized` and `address` in a {SAMPLING_FILE}"
    message = f"a texture of this launch has {what}, which is not modelled"
    return SpliceError(message, creation.span, code="bad-capture", hint=hint)
