"""Made triton.ptx beside it, with triton 3.6.0 and no GPU. The folders were then taken out of its debug data."""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax_product(a, b, out, k, SIZE: tl.constexpr):
    rows = tl.arange(0, SIZE)
    tile = rows[:, None] * k + rows[None, :]
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for step in range(0, k, SIZE):
        total = tl.dot(
            tl.load(a + tile + step, mask=rows[None, :] + step < k, other=0.0),
            tl.trans(tl.load(b + tile + step)),
            total,
        )
    weights = tl.exp(total - tl.max(total, 1)[:, None])
    tl.atomic_add(out + rows, tl.sum(weights, 1))


k = triton.compile(
    ASTSource(
        softmax_product,
        {"a": "*fp8e4nv", "b": "*fp8e4nv", "out": "*fp32", "k": "i32", "SIZE": "constexpr"},
        {"SIZE": 32},
    ),
    target=GPUTarget("cuda", 89, 32),
    options={"num_warps": 4},
)
Path("triton.ptx").write_text(k.asm["ptx"])
