"""Bodies to `extra.bc`, and that to a code object, by ZLUDA or by our own linker."""
