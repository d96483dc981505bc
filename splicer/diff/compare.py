"""Finding the changes: between any two modules, or between a module and what known edits made of it."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from splicer.diff.model import Diff, Excerpt, Ignore, Replacement
from splicer.diff.renumbering import renumbered_runs
from splicer.diff.sequences import common_runs, gaps, pairs
from splicer.diff.summaries import summarize
from splicer.diff.units import Units, is_filler
from splicer.ptx import Edit, Function, Module
from splicer.support.source import Span

FOLD_LINES = 60


def compare_modules(before: Module, after: Module, ignore: Ignore, *, fold: bool = True) -> Diff:
    changes = [change for old, new in _sections(before, after) for change in _changes(old, new, ignore)]
    return _finished(before, after, changes, fold)


def compare_edited(
    before: Module,
    after: Module,
    edits: Sequence[Edit],
    cuts: Mapping[tuple[int, int], str],
    ignore: Ignore,
    *,
    fold: bool = True,
) -> Diff:
    """`edits`, in order, made `after`. `cuts` names those that are one change each, by their offsets in `after`."""
    changes = []
    growth = 0
    for edit in edits:
        old = Span(before.source, edit.start, edit.end)
        start = edit.start + growth
        new = Span(after.source, start, start + len(edit.written_in(before.source)))
        growth = new.end - edit.end
        if cut := cuts.get((new.start, new.end)):
            sides = (Units.of(span, keep_comments=not ignore.comments) for span in (old, new))
            removed, added = (_side(units, range(len(units.keys))) for units in sides)
            changes.append(Replacement(removed, added, cut=cut))
        else:  # these keep their registers' numbers, and are too short to tell a renumbering by
            changes += _changes(old, new, Ignore(ignore.comments))
    return _finished(before, after, changes, fold)


def _sections(before: Module, after: Module) -> Iterator[tuple[Span, Span]]:
    """Both modules in corresponding pieces: functions that pair up, and what lies between them."""
    old = _definitions(before)
    new = _definitions(after)
    runs = common_runs([function.name for function in old], [function.name for function in new])
    renamed: list[tuple[int, int]] = []
    for removed, added in gaps(runs):
        if len(removed) == len(added):
            renamed += zip(removed, added, strict=True)
    seams = [(0, 0)]
    for i, j in sorted([*pairs(runs), *renamed]):
        seams += [(old[i].span.start, new[j].span.start), (old[i].span.end, new[j].span.end)]
    seams.append((len(before.source.text), len(after.source.text)))
    for (a, b), (a_end, b_end) in pairwise(seams):
        yield Span(before.source, a, a_end), Span(after.source, b, b_end)


def _definitions(module: Module) -> list[Function]:
    return sorted((f for f in module.functions.values() if f.body_span), key=lambda function: function.span.start)


def _changes(before: Span, after: Span, ignore: Ignore) -> list[Replacement]:
    if before.text == after.text:
        return []
    old = Units.of(before, keep_comments=not ignore.comments)
    new = Units.of(after, keep_comments=not ignore.comments)
    found: list[tuple[range, range]] = []
    for a, b in gaps((renumbered_runs if ignore.renumbering else common_runs)(old.keys, new.keys)):
        if found and all(map(is_filler, old.keys[found[-1][0].stop : a.start])):
            last_a, last_b = found.pop()
            a = range(last_a.start, a.stop)
            b = range(last_b.start, b.stop)
        found.append((a, b))
    return [Replacement(_side(old, a), _side(new, b)) for a, b in found]


def _side(units: Units, chosen: range) -> Excerpt:
    return Excerpt(units.span_of(chosen), len(chosen))


def _finished(before: Module, after: Module, changes: list[Replacement], fold: bool) -> Diff:
    old = _definitions(before)
    new = _definitions(after)
    for change in changes:
        holder = _function_at(old, change.before.span) or _function_at(new, change.after.span)
        change.function = holder.name if holder else None
    if fold:
        for functions, sides in ((old, [c.before for c in changes]), (new, [c.after for c in changes])):
            summarize([(side, _function_at(functions, side.span)) for side in sides if len(side.lines) > FOLD_LINES])
    return Diff(before.source, after.source, changes)


def _function_at(functions: list[Function], span: Span) -> Function | None:
    # An empty place at a function's very start lies before it.
    offset = span.start - 1 if span.start == span.end else span.start
    at = bisect_right(functions, offset, key=lambda function: function.span.start)
    return functions[at - 1] if at and span.end <= functions[at - 1].span.end else None
