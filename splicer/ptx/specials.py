"""Special registers whose values belong to the GPU or the moment, and the values that stand for them here."""

# Each clock's first word, of 64 bits. A thread's clocks start at zero, and move on by a step whenever it reads one.
CLOCKS = {"%clock": 0, "%clock64": 0, "%clock_hi": 1, "%globaltimer": 0, "%globaltimer_lo": 0, "%globaltimer_hi": 1}
CLOCK_STEP = 1024
# A GPU with one multiprocessor, which has room for as many warps as an H100's.
GPU_NUMBERS = {"%nwarpid": 64, "%smid": 0, "%nsmid": 1}
# The driver keeps some of each block's shared memory for cooperative groups. This names it as a variable would.
RESERVED_SHARED = "%reserved_smem_offset_1"
RESERVED_SHARED_BYTES = 1024
