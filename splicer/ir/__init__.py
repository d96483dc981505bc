"""The lifter's intermediate representation: typed operations on values that are written once, with no target text.

ops/         what a node can do: its types, its effects, and how it folds
graph        values, nodes, blocks and programs
builder      making nodes, with what is known of each value
addresses    an address as a base plus an offset for each lane
lane_tables  numbers that depend on the lane alone
flow         dominators and loops
uses         which nodes are needed, and where values are used
ordering     what must come before a node in its block
check, text  the checker and the text form
"""
