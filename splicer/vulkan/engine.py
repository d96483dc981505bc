"""The contract between d4r's Vulkan engine and a stage.

Binding 0 is NVIDIA's parameter block, in which a pointer is an offset in the arena. Binding 1 is the stage's weight
file and binding 2 the arena. Textures follow, then storage images, each by rising offset. The grid is NVIDIA's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Image, Launch, Pointer, Scalar, Surface, Texture
from splicer.launch.contents import contents
from splicer.plan.swin.matching import PARAMETERS, Parameter
from splicer.plan.swin.packed import pack_image
from splicer.plan.swin.packing import packing_of
from splicer.recipe.template import TemplateSpec
from splicer.run import ComputeShader
from splicer.support.errors import Inconclusive

SUBGROUP_LANES = 32
FIRST_IMAGE_BINDING = 3
# By a launch file's name for a storage image's format. The engine's names are GLSL's.
STORAGE_FORMATS = {"rgba16f": "rgba16f", "rgba8snorm": "rgba8_snorm"}
_ARENA_ALIGNMENT = 256
_ACCESS_BYTES = 8  # of a shader's loads and stores in the arena


def shader_name(stage: str) -> str:
    return f"{stage}.spv"


def weights_name(stage: str) -> str:
    return f"{stage}.bin"


def image_bindings(template: TemplateSpec) -> dict[int, Parameter]:
    fields = PARAMETERS[template.name].fields
    textures = [field for field in fields if field.is_texture]
    surfaces = [field for field in fields if field.stores]
    return dict(enumerate([*textures, *surfaces], FIRST_IMAGE_BINDING))


def value_fields(template: TemplateSpec) -> list[Parameter]:
    """Those that a shader reads from binding 0."""
    images = image_bindings(template).values()
    return [field for field in PARAMETERS[template.name].fields if field not in images and field.name != "weights"]


def stage_line(stage: str, template: TemplateSpec) -> str:
    images = image_bindings(template).values()
    textures = ",".join(str(field.offset) for field in images if field.is_texture)
    surfaces = ",".join(f"{field.offset}:{STORAGE_FORMATS[field.stores]}" for field in images if field.stores)
    return f"stage {stage} {shader_name(stage)} {SUBGROUP_LANES} {weights_name(stage)} {textures} {surfaces}"


@dataclass(frozen=True)
class BoundImage:
    name: str  # the launch's
    image: Image
    is_storage: bool


@dataclass(frozen=True)
class Bindings:
    """A layer's launch as the engine would bind it. `places` has where each of its buffers lies in the arena."""

    parameters: bytes
    weights: bytes
    arena: bytes
    images: list[BoundImage]
    places: Mapping[str, slice]

    def memory_after(
        self, launch: Launch, arena: NDArray[np.uint8], images: Mapping[str, NDArray[np.uint8]]
    ) -> dict[str, NDArray[np.uint8]]:
        """The launch's own buffers and images, given what a run left in the arena and in the images."""
        written = {**images, **{name: arena[place] for name, place in self.places.items()}}
        return {name: written[name] if name in written else contents(item) for name, item in launch.memory.items()}


def bind(shader: ComputeShader, launch: Launch) -> Bindings:
    """Raises Inconclusive for a launch that the engine has no way to make."""
    if launch.grid[2] != 1:
        raise _unbindable(launch, f"its grid is {launch.grid[2]} deep, and a stage's is one deep")
    block = PARAMETERS[shader.template.name]
    given = launch.params[0]
    parameters = bytearray(block.size)
    for offset, item in given.items():
        if isinstance(item, Scalar):
            parameters[offset : offset + len(item.data)] = item.data

    arena = bytearray()
    places: dict[str, slice] = {}
    for field in value_fields(shader.template):
        if field.type != "u64":
            continue
        pointer = _pointer(launch, field)
        if pointer.offset % _ACCESS_BYTES:
            raise _unbindable(launch, f"`{field.name}` is not aligned to {_ACCESS_BYTES} bytes")
        if pointer.buffer not in places:
            arena += bytes(-len(arena) % _ARENA_ALIGNMENT)
            places[pointer.buffer] = slice(len(arena), len(arena) + launch.buffers[pointer.buffer].size)
            arena += contents(launch.buffers[pointer.buffer]).tobytes()
        parameters[field.offset : field.end] = (places[pointer.buffer].start + pointer.offset).to_bytes(8, "little")

    images = []
    for field in image_bindings(shader.template).values():
        images.append(_image(launch, field))
        parameters[field.offset] = 1  # the handle of an image that is there
    return Bindings(bytes(parameters), _packed_weights(shader, launch), bytes(arena), images, places)


def _pointer(launch: Launch, field: Parameter) -> Pointer:
    item = launch.params[0].get(field.offset)
    if not isinstance(item, Pointer):
        raise _unbindable(launch, f"`{field.name}`, at byte {field.offset}, points at no buffer")
    return item


def _packed_weights(shader: ComputeShader, launch: Launch) -> bytes:
    packing = packing_of(shader.template, shader.gpu)
    pointer = _pointer(launch, PARAMETERS[shader.template.name]["weights"])
    source = contents(launch.buffers[pointer.buffer])[pointer.offset :][: packing.source_size]
    if len(source) < packing.source_size:
        raise _unbindable(launch, f"it has {len(source):,} bytes of weights, and the layer {packing.source_size:,}")
    return pack_image(packing, source.tobytes())


def _image(launch: Launch, field: Parameter) -> BoundImage:
    item = launch.params[0].get(field.offset)
    if not isinstance(item, Texture | Surface) or isinstance(item, Texture) != field.is_texture:
        kind = "texture" if field.is_texture else "surface"
        raise _unbindable(launch, f"`{field.name}`, at byte {field.offset}, is no {kind}")
    image = launch.images[item.image]
    if field.stores and (image.format != field.stores or image.redirect):
        raise _unbindable(launch, f"`{item.image}` is not a plain {field.stores} image, which the stage stores")
    return BoundImage(item.image, replace(image, cuda_format=None), is_storage=not field.is_texture)


def _unbindable(launch: Launch, reason: str) -> Inconclusive:
    message = f"d4r's Vulkan engine cannot make this launch: {reason}"
    return Inconclusive(message, launch.spans.get("params"), code="not-a-stage", hint="see docs/vulkan.md")
