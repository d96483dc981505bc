"""Where the templates, recipes and samples are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
_ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent

TEMPLATES = _ROOT / "templates"
RECIPES = _ROOT / "recipes"
SAMPLES = _ROOT / "extracted" / "samples"
