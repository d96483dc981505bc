"""Launch files: which entry runs, on what grid, and what its memory holds. Reading one loads no data."""

from splicer.launch.model import (
    Buffer,
    Field,
    Fill,
    Image,
    Launch,
    PixelFormat,
    Pointer,
    Redirect,
    Scalar,
    Surface,
    Texture,
)
from splicer.launch.reader import read_launch

__all__ = [
    "Buffer",
    "Field",
    "Fill",
    "Image",
    "Launch",
    "PixelFormat",
    "Pointer",
    "Redirect",
    "Scalar",
    "Surface",
    "Texture",
    "read_launch",
]
