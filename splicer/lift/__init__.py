"""A range of PTX becomes HIP source. docs/lifter.md explains how."""
