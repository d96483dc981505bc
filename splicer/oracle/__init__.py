"""Finding the first stage at which a body goes wrong, from what probes recorded in two runs.

pipeline          `oracle`: running a probed pair here, and judging it
runs              one side's run, with probes and without
borrowed_memory   whether the kernel leaves the probes' place alone
dumps             `compare`: judging runs that were made elsewhere
dump_pairs        which file of one dump goes with which of the other
dump_bytes        comparing two such files
probe_file        `probes.json`, which describes a pair's payloads
payload           reading a stage's records, and telling which can be believed
geometry          the row and column of each element of a stage
stage             one stage as both sides reported it
causes            the usual mistakes, recognised in a stage that differs
report            all stages, the first that differs, and every doubt
"""
