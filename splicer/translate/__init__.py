"""PTX to IR. `walker` goes through a function's blocks, and `instructions` gives each instruction to its translator."""
