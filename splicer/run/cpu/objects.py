"""The texture and surface objects that ZLUDA's handles point to, as far as code reads them.

Words 2 and 8 to 10 are where ROCm's library looks for the height, the channels and the width. Words 0, 1, 3 and 11
are the model's own, for splicer/retarget/shims/images.h and runtime/image_unit.h. A texture's sampler starts at word
12, and has the two bits that the image functions read. The rest of the descriptors is zero.
"""

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Image

SURFACE_OFFSET = 128  # the texture object comes first
IMAGE_WORDS = 12
_SURFACE_WORDS = 24
_REDIRECT_TAG = 0x5232
_PACKED_REDIRECT_TAG = 0x5233
_UNNORMALIZED = 1 << 15
_LINEAR = 1 << 20
_CHANNEL_ORDERS = {1: 1, 2: 3, 4: 8}
_CHANNEL_TYPES = {
    "snorm": {8: 0, 16: 1},
    "unorm": {8: 2, 16: 3},
    "i": {8: 8, 16: 9, 32: 10},
    "u": {8: 11, 16: 12, 32: 13},
    "f": {16: 14, 32: 15},
}


def image_objects(image: Image, pixels: int, redirect_base: int) -> NDArray[np.uint8]:
    """Both objects of an image, given the addresses of its pixels and of the memory that it is redirected to."""
    pixel = image.pixel
    words = np.zeros((2, SURFACE_OFFSET // 4), np.uint32)
    stored = {"unorm": "u", "snorm": "i"}[pixel.kind] if is_held_as_integers(image) else pixel.kind
    words[1, :_SURFACE_WORDS] = surface_words(image, redirect_base)
    for is_surface, kind in enumerate((pixel.kind, stored)):
        words[is_surface, 0:3] = [*_halves(pixels), (image.height - 1) << 14 & 0xFFFFFFFF]
        channels = [_CHANNEL_TYPES[kind][pixel.bits], _CHANNEL_ORDERS[pixel.channels]]
        words[is_surface, 8:12] = [*channels, image.width, is_surface]
    words[0, 12] = 0 if image.normalized else _UNNORMALIZED
    words[0, 14] = _LINEAR if image.filter == "linear" else 0
    words[1, 3] = SURFACE_OFFSET
    return words.view(np.uint8).ravel()


def is_held_as_integers(image: Image) -> bool:
    """ZLUDA keeps a normalized CUDA format in an integer image, and its stores do the scaling."""
    return _cuda_format(image) == image.pixel.cuda_format


def surface_words(image: Image, redirect_base: int) -> NDArray[np.uint32]:
    """ZLUDA's surface object, but for HIP's image object, which takes its first `IMAGE_WORDS`."""
    words = np.zeros(_SURFACE_WORDS, np.uint32)
    words[20] = _cuda_format(image)
    if image.redirect:
        tag = _PACKED_REDIRECT_TAG if image.redirect.is_packed else _REDIRECT_TAG
        words[21:24] = [tag << 16 | image.redirect.pitch // 8, *_halves(redirect_base)]
    return words


def _cuda_format(image: Image) -> int:
    return (image.pixel.cuda_format or 0) if image.cuda_format is None else image.cuda_format


def _halves(address: int) -> tuple[int, int]:
    return address & 0xFFFFFFFF, address >> 32
