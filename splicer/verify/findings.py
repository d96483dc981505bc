"""What the executor's checks found in the splice and not in the original."""

import re
from collections.abc import Iterator, Sequence

from splicer.run import Finding


def new_findings(original: Sequence[Finding], spliced: Sequence[Finding]) -> Iterator[Finding]:
    """One for each kind and subject."""
    known = {finding.identity: finding for finding in original}
    told: dict[tuple[str, str], Finding] = {}
    for finding in spliced:
        code, subject = finding.identity
        # An array that a call site takes over from the cut gains a number after its name.
        twin = known.get((code, subject)) or known.get((code, re.sub(r"_\d+$", "", subject)))
        if twin is None:
            told.setdefault(finding.identity, finding)
        elif _races_more(twin, finding):
            told[finding.identity] = finding  # the last in the text, since bodies follow the kernel
    yield from told.values()


def _races_more(original: Finding, spliced: Finding) -> bool:
    """A race of the original's excuses only the same bytes, racing in the same way, between as many barriers."""
    if original.races is None or spliced.races is None:
        return False
    if original.races.shape == spliced.races.shape:
        return bool((spliced.races > original.races).any())
    return bool((spliced.races.sum(axis=0) > original.races.sum(axis=0)).any())
