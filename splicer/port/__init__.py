"""What `port` decides: which kernels a binary has, which recipe each gets, and which launches and blocks are run."""
