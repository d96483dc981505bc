"""A range of PTX becomes HIP source."""

from typing import Any

from splicer.support.errors import Refused


def lift(cut: Any, gpu: Any) -> Any:
    raise Refused("generated bodies are not available yet")
