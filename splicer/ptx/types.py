"""PTX's type names and their widths."""

TYPE_BITS = {
    "pred": 1,
    **{f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)},
    "b128": 128,
    "f16": 16,
    "bf16": 16,
    "f16x2": 32,
    "bf16x2": 32,
    "u16x2": 32,
    "s16x2": 32,
    "tf32": 32,
    "f32": 32,
    "f32x2": 64,
    "f64": 64,
    "e4m3": 8,
    "e5m2": 8,
    "e4m3x2": 16,
    "e5m2x2": 16,
    "u4": 4,
    "s4": 4,
    "u2": 2,
    "s2": 2,
    "b1": 1,
    "texref": 64,
    "samplerref": 64,
    "surfref": 64,
}


def type_words(type_name: str) -> int:
    """The 32-bit words that hold a value. A narrower one takes a whole word."""
    return -(-TYPE_BITS[type_name] // 32)


def is_integer(type_name: str) -> bool:
    """True of signed, unsigned and untyped bits."""
    return type_name[0] in "bus" and type_name[1].isdigit()


def is_signed(type_name: str) -> bool:
    return type_name[0] == "s" and type_name[1].isdigit()


def is_float(type_name: str) -> bool:
    return type_name.startswith(("f", "bf", "tf", "e"))
