"""A range of PTX becomes HIP source. docs/lifter.md explains how."""

from splicer.lift.lifter import Lifted, lift

__all__ = ["Lifted", "lift"]
