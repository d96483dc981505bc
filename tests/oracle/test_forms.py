"""The oracle's stages, for each shape and type of matrix instruction."""

import re

import numpy as np
import pytest

from splicer.api.oracle import OracleOptions, oracle
from splicer.ptx import parse_module
from splicer.ptx.matrices import matrix_form
from tests.helpers import write_recipe
from tests.lift.fragment_kernels import launch_of, one_kernel
from tests.run.hardware import fragments

WHOLE_NUMBERS = slice(2)  # the trials whose sums are exact


def product_of(case):
    (form,) = filter(None, (matrix_form(each.form) for each in parse_module(case.text).entry("k").body.instructions))
    return form


def one_of_each(family):
    """Neither layouts, roundings nor an unsigned factor move an element."""
    left_out = re.compile(r"\.(col\.row|row\.row|col\.col|r[nzmp]|satfinite|u[48]|e5m2|xor)\b|ordered|, e0, [1-3]")
    return [case for case in family() if not left_out.search(case.name)]


def stages_of(folder, cases, body):
    recipe = write_recipe(folder, one_kernel(cases), f"whole = true\nbody = '{body}'")
    found = oracle(recipe, options=OracleOptions(stages=["p*"]), launch=launch_of(cases))
    assert set(found.stages.statuses.values()) == {"identical"}
    return {stage.name: stage for stage in found.stages.stages}


def with_zeros(kept, metadata, form):
    """A sparse A in full, as the PTX ISA lays out its metadata for selector 0."""
    bits = fragments.bits(form.a)
    rows = np.arange(16)
    if bits >= 16:  # a lane's word has a half for row g and one for row g + 8
        halves = [metadata[4 * (rows % 8) + lane] >> 16 * (rows // 8) & 0xFFFF for lane in range(form.a_words // 2)]
        fields = np.concatenate([half[:, None] >> np.arange(0, 16, 2) & 3 for half in halves], axis=1)
    else:
        words = [metadata[4 * (rows % 8) + 2 * part + rows // 8] for part in range(form.a_words // 2)]
        fields = np.concatenate([word[:, None] >> np.arange(0, 32, 2) & 3 for word in words], axis=1)
    places = fields + np.arange(fields.shape[1]) // 2 * 4
    if bits == 32:  # two fields name the halves of one element
        places = places[:, ::2] // 2
    elif bits == 4:  # one field names a pair
        places = np.repeat(2 * places, 2, axis=1) + np.arange(2 * places.shape[1]) % 2
    full = np.zeros((16, form.k), kept.dtype)
    full[rows[:, None], places] = kept
    return full


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "body"),
    [
        (fragments.products, "auto"),
        (fragments.dense_products, "ptx"),
        (fragments.sparse_products, "ptx"),
        pytest.param(fragments.dense_products, "auto", marks=pytest.mark.exhaustive),
        pytest.param(fragments.sparse_products, "auto", marks=pytest.mark.exhaustive),
    ],
)
def test_the_matrices_of_each_form_multiply(tmp_path, family, body):
    """A x B + C = D holds only if every row and column is named rightly."""
    cases = one_of_each(family)
    stages = stages_of(tmp_path, cases, body)
    for number, case in enumerate(cases, 1):
        form = product_of(case)
        matrices = [stages[f"p{number}{matrix}"] for matrix in ("a", "b", "c", "")]
        if (form.k, form.a) == (4, "f16"):  # four products at once, shown as lanes by elements
            assert not any(stage.geometry.is_matrix for stage in matrices)
            continue
        a, b, c, d = (stage.matrices()[1][WHOLE_NUMBERS].astype("f8") for stage in matrices)
        if form.family == "mma.sp":
            metadata = stages[f"p{number}e"].matrices()[1][WHOLE_NUMBERS, :, 0]
            a = np.array([with_zeros(*pair, form) for pair in zip(a, metadata, strict=True)])
        assert (a.shape[1:], b.shape[1:]) == ((form.m, form.k), (form.k, form.n)), case.name
        assert (a @ b).any()
        assert not ((a @ b + c - d) % 2**32).any(), case.name
