"""What each instruction form means. Importing a module of this package registers its forms."""

from splicer.run.cpu.forms import (  # noqa: F401
    access,
    calls,
    compare,
    control,
    convert,
    floats,
    images,
    integers,
    matrix,
    mbarriers,
    moves,
    sparse,
    video,
    warp,
    wmma,
)
from splicer.run.cpu.forms.registry import emitter

__all__ = ["emitter"]
