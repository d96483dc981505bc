"""The handles of a launch's images on a card, made as d4r's ZLUDA makes them.

A texture's is HIP's own. A surface's points to a copy of HIP's image object, with ZLUDA's words after it.
"""

from collections.abc import Iterator

import numpy as np

from splicer.launch import Image, Launch, Surface
from splicer.run.cpu.objects import IMAGE_WORDS, is_held_as_integers, surface_words
from splicer.run.hip.runtime import CardArray, HipRuntime


def unmakeable_surfaces(launch: Launch) -> Iterator[str]:
    """HIP makes no surface whose image unit scales, which a normalized image with another `cuda_format` would need."""
    fields = {item for fields in launch.params for item in fields.values()}
    for name, image in launch.images.items():
        if Surface(name) in fields and image.pixel.is_normalized and not is_held_as_integers(image):
            yield name


def surface_handle(hip: HipRuntime, array: CardArray, image: Image, redirect_base: int) -> int:
    words = surface_words(image, redirect_base)
    handle = hip.allocate(words.nbytes)
    hip.upload(handle, words.view(np.uint8))
    hip.copy(handle, hip.surface(array), IMAGE_WORDS * words.itemsize)
    return handle
