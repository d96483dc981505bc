"""The names through which a code object tells d4r's runtime how to launch it."""

BLOCK_Z = "d4r_block_z"
GRID_X = "d4r_grid_x"
PREP_BLOCKS = "d4r_prep_blocks"
PREP_KEY_OFFSET = "d4r_prep_key_offset"  # prep is skipped while the 64-bit argument at this byte repeats
PREP_THREADS = 128


def prep_name(entry: str) -> str:
    """The kernel that runs first, with the same arguments."""
    return f"{entry}_prep"


def post_name(entry: str) -> str:
    """The first of the kernels that may run afterwards."""
    return f"{entry}_post1"


def weights_name(entry: str) -> str:
    """Ours, not the runtime's: the global that a template's prep kernel fills."""
    return f"{entry}_weights"
