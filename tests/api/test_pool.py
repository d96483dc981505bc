"""Jobs beside each other: none takes another with it, and together they fit in memory."""

from itertools import pairwise
from threading import Event

import pytest

from splicer.api import pool
from splicer.api.options import BuildOptions
from splicer.recipe import KernelFile
from tests.api.troubled_jobs import TroubledJob

pytestmark = pytest.mark.slow


def jobs(folder, *troubles):
    return [TroubledJob(folder, KernelFile(folder, "k"), folder, BuildOptions(), trouble=each) for each in troubles]


def test_a_crash_stops_no_other_and_a_hungry_job_is_tried_alone(tmp_path):
    ended = dict(pool.run_jobs(jobs(tmp_path, "crash", "hunger", "hunger-once", "none"), 2))
    errors = [ended[index].result.get("error", {}).get("code") for index in range(4)]
    assert errors == ["tool-failed", "out-of-memory", None, None]
    assert ended[2].result["started"] > ended[3].result["ended"]


def test_no_process_starts_after_an_interrupt(tmp_path, monkeypatch):
    def interrupted(*arguments, **keywords):
        raise KeyboardInterrupt

    stopping = Event()
    started = []
    monkeypatch.setattr(pool, "Event", lambda: stopping)
    monkeypatch.setattr(pool, "wait", interrupted)
    monkeypatch.setattr(pool, "recall", lambda job: stopping.wait(10) and None)  # it is still reading the cache
    monkeypatch.setattr(pool, "call_in_child", lambda *arguments: started.append(arguments))
    with pytest.raises(KeyboardInterrupt):
        list(pool.run_jobs(jobs(tmp_path, "none"), 1))
    assert started == []


def test_jobs_that_do_not_fit_together_take_turns(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "available_memory", lambda: 100)
    times = [done.result for _, done in pool.run_jobs(jobs(tmp_path, "a", "b", "c"), 3, [500, 60, 60])]
    assert len(times) == 3
    assert all(earlier["ended"] < later["started"] for earlier, later in pairwise(times))
