"""Where the bundled files are. Templates, recipes and samples lie inside the package in a wheel, else beside it."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
_ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent

INCLUDE = PACKAGE / "include"
TEMPLATES = _ROOT / "templates"
RECIPES = _ROOT / "recipes"
SAMPLES = _ROOT / "extracted" / "samples"
