"""A range of PTX becomes HIP source. docs/internals/lifter.md explains how."""
