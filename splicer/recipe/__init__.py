"""The recipe format: which kernel, which cuts and rewrites, and which stages."""

from splicer.recipe.lookup import KernelFile, find_kernel, find_kernels, find_recipe, named_recipes
from splicer.recipe.model import CutSpec, ProbeSpec, Recipe, RewriteSpec, StageSpec
from splicer.recipe.reader import read_recipe

__all__ = [
    "CutSpec",
    "KernelFile",
    "ProbeSpec",
    "Recipe",
    "RewriteSpec",
    "StageSpec",
    "find_kernel",
    "find_kernels",
    "find_recipe",
    "named_recipes",
    "read_recipe",
]
