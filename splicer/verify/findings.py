"""What the executor's checks found in the splice and not in the original."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from splicer.run import Finding


def new_findings(original: Sequence[Finding], spliced: Sequence[Finding]) -> Iterator[Finding]:
    """One for each kind and subject."""
    known = {finding.identity: finding for finding in original}
    told: dict[tuple[str, str], Finding] = {}
    for finding in spliced:
        code, subject = finding.identity
        # An array that a call site takes over from the cut gains a number after its name.
        twin = known.get((code, subject)) or known.get((code, re.sub(r"_\d+$", "", subject)))
        if twin is None and code == "shared-race" and not subject:  # machine code names no arrays
            twin = _all_shared_races(known.values())
        if twin is None:
            told.setdefault(finding.identity, finding)
        elif _races_more(twin, finding):
            told[finding.identity] = finding  # the last in the text, since bodies follow the kernel
    yield from told.values()


def _all_shared_races(findings: Iterable[Finding]) -> Finding | None:
    """As if the arrays were one."""
    shared = [finding for finding in findings if finding.diagnostic.code == "shared-race"]
    totals = [finding.races.sum(axis=0) for finding in shared if finding.races is not None]
    return replace(shared[0], races=np.sum(totals, axis=0, keepdims=True)) if totals else None


def _races_more(original: Finding, spliced: Finding) -> bool:
    """A race of the original's excuses only the same bytes, racing in the same way, between as many barriers."""
    if original.races is None or spliced.races is None:
        return False
    if original.races.shape == spliced.races.shape:
        return bool((spliced.races > original.races).any())
    return bool((spliced.races.sum(axis=0) > original.races.sum(axis=0)).any())
