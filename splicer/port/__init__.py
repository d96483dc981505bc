"""What `port` decides: which kernels a binary has, which recipe each gets, and what part of a capture is run."""
