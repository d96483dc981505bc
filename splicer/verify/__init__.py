"""Running both sides of a splice on the same inputs, and judging what came out.

pipeline         the steps in order, from linked bitcode to a verdict
trial            one launch of both sides: running it, and every comparison of what they did
sides            the two modules, with a watch after each cut
together         running both, a few blocks at a time
disturbed        the launch again, with noise, extreme values and another order
without_launch   a trial of one cut alone, which needs no launch file
seeded_values    the values that those two make up
findings         the races and unset values that only the splice has
coverage         the lines of a cut that never ran
machine          the trials again, on machine code
stored_live_outs how machine code shows a cut's results, with no watch
live_outs        comparing each cut's results at every call
buffers          comparing memory
nans             telling a NaN's sign and payload from a real difference
gpu_check        the splice on an NVIDIA GPU, against the splice on the CPU
card_check       its machine code on an AMD GPU, against that on the CPU
tolerance        judging a Swin template's outputs in ulps and PSNR
assumptions      what a verdict takes on trust, and what it excuses
verdict          what was found; each step adds to it
register_types   which kind of number a register holds
bit_patterns     unpacking bits, and showing two values that differ
"""
