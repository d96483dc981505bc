"""Questions about a kernel: control flow, liveness, safe ranges, phases, addresses and uniformity."""
