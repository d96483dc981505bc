"""Each way to name a body in a recipe gives its kind, and is still the string that programs and reports use."""

import copy
import json
import pickle

import pytest

from splicer.recipe import read_recipe
from splicer.recipe.bodies import D4rSource, Generated, HandWritten, KeptPtx, SwinTemplate


@pytest.mark.parametrize(
    ("keys", "kind", "word"),
    [
        ("", Generated, "auto"),
        ('body = "gather"', Generated, "gather"),
        ('body = "ptx"', KeptPtx, "ptx"),
        ('source = "b.hip"', HandWritten, "source"),
        ('source = "b.hip"\nconvention = "d4r"', D4rSource, "source"),
        ('template = "swin_decoder"', SwinTemplate, "template"),
    ],
)
def test_a_recipe_names_each_kind(tmp_path, keys, kind, word):
    path = tmp_path / "r.toml"
    path.write_text(f'format = 1\n[kernel]\nentry = "k"\n[[cut]]\nname = "b"\nwhole = true\n{keys}\n')
    (cut,) = read_recipe(path).cuts
    assert type(cut.body) is kind
    for body in (cut.body, copy.deepcopy(cut.body), pickle.loads(pickle.dumps(cut.body))):
        assert body == f"{body}" == json.loads(json.dumps(body)) == word
        assert body in {word}
        assert vars(body) == vars(cut.body)
    assert cut.source == (tmp_path / "b.hip" if word == "source" else None)
