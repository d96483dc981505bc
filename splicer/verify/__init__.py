"""Running both sides of a splice on the same inputs, and judging what came out.

sides      the two modules, with a watch after each cut
together   running both, a few blocks at a time
trial      one launch of both, with every comparison
alone      trials that need no launch file
verdict    what the comparisons found; each only adds to it
"""
