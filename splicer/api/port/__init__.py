"""`splice port`: from a binary and a capture to installed kernels. `pipeline` has the steps."""
