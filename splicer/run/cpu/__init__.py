"""The CPU executor: a kernel is lowered to an array of ops, which compiled code steps through 32 lanes at a time."""
