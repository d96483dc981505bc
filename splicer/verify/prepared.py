"""Weights are prepared before the kernel runs, so the kernel must leave them alone.

The lifter sees that it writes nothing through their own pointer. Whether another pointer leads there, only a launch
can tell.
"""

from dataclasses import replace

import numpy as np

from splicer.launch.contents import contents
from splicer.link.linked import Linked
from splicer.run import Outcome, execute
from splicer.run.served import served_launches
from splicer.verify.sides import TrialSide
from splicer.verify.trial import Trial
from splicer.verify.verdict import Difference, Verdict

_WORD_BYTES = 4


def check_prepared_weights(verdict: Verdict, linked: Linked, trial: Trial, original: Outcome) -> None:
    cut = next((name for name, body in linked.bodies.items() if body.prep), None)
    if cut is None or not isinstance(trial.spliced, TrialSide):
        return
    (prep,), _ = served_launches(trial.spliced.module, trial.launch)
    options = replace(trial.options, global_races=True, blocks=None, checks=False, count_statements=False)
    words_read = execute(trial.spliced.module, prep, options).words_read
    for name, buffer in trial.launch.buffers.items():
        is_read = np.repeat(words_read[name], _WORD_BYTES)[: buffer.size]
        overwritten = np.flatnonzero(is_read & (original.memory[name] != contents(buffer)))
        if len(overwritten):
            offset = int(overwritten[0])
            message = (
                f"the kernel writes to byte {offset:,} of `{name}`, which is prepared as a weight before it runs; "
                f"give `{cut}` the key `prepare = false`"
            )
            verdict.differences.insert(0, Difference("weights", message, cut=cut, buffer=name, offset=offset))
