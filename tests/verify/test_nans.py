"""Two NaNs are equal only where the data is known to be floats."""

import pytest

from tests.verify.kernels import plant

# Every third thread has a NaN in %f1. The body gives the same numbers as the cut, and other NaNs.
CUT = """
    rem.u32 %r9, %r1, 3;
    setp.eq.u32 %p1, %r9, 0;
    selp.f32 %f1, 0f7FC00000, %f1, %p1;
    // <scale
    mul.rn.f32 %f3, %f1, %f2;
    // scale>
"""
OTHER_NANS = "OUT(f3) = FLOAT(f1) != FLOAT(f1) ? 0xffc00001 : BITS(FLOAT(f1) * FLOAT(f2));"
STORE = "st.global.f32 [%rd4], %f3;\n"
CAUSE = "one possible cause is a NaN's sign or payload"


def verified(splice, folder, code, body=OTHER_NANS, *options):
    return splice("verify", plant(folder, code, scale=body), *options, "--json").json


def test_nans_in_live_outs_and_in_memory_are_equal(splice, tmp_path):
    code = CUT + STORE + "st.global.u32 [%rd4+4], %r1;"
    assert verified(splice, tmp_path, code)["verdict"] == "identical"
    assert verified(splice, tmp_path, code, OTHER_NANS, "--numerics", "hopper")["verdict"] == "different"


def test_a_number_for_a_nan_differs(splice, tmp_path):
    found = verified(splice, tmp_path, CUT + STORE, OTHER_NANS + "if (THREAD == 67) OUT(f3) = 0x7f800000;")
    assert [(item["kind"], item["offset"]) for item in found["differences"]] == [("register", None), ("memory", 536)]
    assert found["first_difference"]["count"] == 1
    assert CAUSE not in found["first_difference"]["message"]


def test_integers_that_look_like_nans_differ(splice, tmp_path):
    code = "// <scale\nnot.b32 %r5, %r1;\n// scale>\nmov.b32 %f4, %r5;\nst.global.v2.f32 [%rd4], {%f1, %f4};"
    found = verified(splice, tmp_path, code, "OUT(r5) = ~IN(r1) - 1;")
    assert [item["kind"] for item in found["differences"]] == ["register", "memory"]


def test_an_integer_stored_over_a_float_differs(splice, tmp_path):
    code = CUT + STORE + "mov.b32 %r5, %f3;\nor.b32 %r6, %r5, 0x7fc00000;\n@%p1 st.global.u32 [%rd4], %r6;"
    assert verified(splice, tmp_path, code)["first_difference"]["kind"] == "memory"


def test_a_payload_in_integer_code_is_named_as_the_cause(splice, tmp_path):
    code = CUT + STORE + "mov.b32 %r5, %f3;\nshr.u32 %r6, %r5, 31;\nst.global.u32 [%rd4+4], %r6;"
    (difference,) = verified(splice, tmp_path, code)["differences"]
    assert (difference["offset"], difference["count"]) == (4, 3 * 22)
    assert CAUSE in difference["message"]
    assert "%r5" in difference["message"]


@pytest.mark.parametrize("value", ["0f7F800000", "0fFF800000", "0f7F7FFFFF"])
def test_outputs_of_infinity_or_the_largest_number_are_not_nan(splice, tmp_path, value):
    code = f"// <scale\nmov.f32 %f3, {value};\n// scale>\n{STORE}"
    assert verified(splice, tmp_path, code, "ptx")["verdict"] == "identical"


# inf - inf in every third thread. The word has two types of writer, so nothing says that it is a float.
INVALID = """
    rem.u32 %r9, %r1, 3;
    setp.eq.u32 %p1, %r9, 0;
    @%p1 mul.rn.f32 %f1, %f1, 0f7F800000;
    // <scale
    sub.rn.f32 %f3, %f1, %f1;
    // scale>
    mov.b32 %r5, %f3;
    setp.eq.u32 %p2, %r1, 1;
    @%p2 mov.b32 %r5, %r3;
    st.global.b32 [%rd4], %r5;
"""


def test_the_hardwares_nan_in_a_word_of_no_known_type_is_equal(splice, tmp_path):
    found = verified(splice, tmp_path, INVALID, "auto")
    assert (found["verdict"], found["level"]) == ("identical", "machine")
    assert "the same, with one NaN for each type" in found["comparisons"]


def test_the_hardwares_nan_in_integer_code_differs_and_is_shown_to_be_the_cause(splice, tmp_path):
    found = verified(splice, tmp_path, INVALID + "shr.u32 %r6, %r5, 31;\nst.global.u32 [%rd4+4], %r6;", "auto")
    assert (found["verdict"], found["first_difference"]["level"]) == ("different", "machine")
    assert "it agrees if arithmetic gives the PTX's NaNs" in found["first_difference"]["message"]
