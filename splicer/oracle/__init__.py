"""Finding the first stage at which a body goes wrong, from what probes recorded in two runs."""
