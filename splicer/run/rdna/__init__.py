"""The RDNA executor: a gfx11 or gfx12 code object is decoded, and lowered to the CPU executor's ops."""
