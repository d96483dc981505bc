"""The files that an oracle adds to a build. They are named apart, so that `install` need not import NumPy."""

PROBE_FILE, PAYLOAD_FILE = "probes.json", "probes.bin"
