"""From what NVIDIA's lanes hold to what the hardware does. Needs `choose_tile_form`.

Each value is made again on demand, either plain or as half of a pair in tile form, and an exchange appears only where
the form that a value was made in is not the one wanted. No `TileProduct`, `LaneLoad` or `Transpose` is left.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

from splicer.ir.addresses import lane_address, strided_address
from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Jump, Node, Value, ValuePair
from splicer.ir.lane_tables import LANES, in_tile_form, is_short, xor_mask
from splicer.ir.ops import PureOp, SourceOp, Type
from splicer.ir.ops.boundary import Phi
from splicer.ir.ops.lanes import Exchange, Shuffle, Transpose
from splicer.ir.ops.matrices import Fp8Operand, HalfOperand, IntegerOperand, Wmma
from splicer.ir.ops.memory import FragmentLoad, LaneLoad, LoadWords
from splicer.ir.uses import needed
from splicer.lift.passes.choose_tile_form import is_cheap_twice, is_free
from splicer.lift.tiles import TileView, factor_pairs, tiles_among
from splicer.support.gpus import Gpu

_IS_SECOND_OF_PAIR = tuple(lane & 1 for lane in LANES)
# Of two words, the low halves or the high ones.
_HALF_SELECTORS = tuple(0x07060302 if lane & 4 else 0x05040100 for lane in LANES)


def place(graph: Graph, gpu: Gpu) -> None:
    _Placer(graph).run()
    graph.tile_form = {}


class _Placer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.build = GraphBuilder(graph)
        self.tiles = tiles_among(needed(graph))
        self.makers: dict[ValuePair, TileView] = {}
        for tile in self.tiles:
            self.makers.update(dict.fromkeys(tile.given, tile))
        self.homes: dict[Value, ValuePair] = {}  # of the values that are made in tile form alone
        for pair in (*graph.tile_form, *self.makers):
            self.homes.update({value: pair for value in pair if not is_cheap_twice(value)})
        self.plain_values: dict[Value, Value] = {}
        self.tiled_pairs: dict[ValuePair, ValuePair] = {}
        self.in_progress: set[ValuePair] = set()
        self.wmma_pairs: list[tuple[ValuePair, ValuePair]] = []  # each pair that a WMMA takes, and the words it gets
        self.open_phis: list[tuple[list[Node], list[Node]]] = []

    def run(self) -> None:
        # Effects and probes stay the nodes that they are, so each read keeps its place among them.
        fixed: list[Node] = []
        for block in self.graph.blocks:
            block.phis = []
            fixed += [*block.effects, *block.probes]
        for node in fixed:
            self._record(node.results, node.results)
        for tile in sorted(self.tiles, key=lambda tile: tile.node.position):  # which keeps the recursion shallow
            self._multiply(tile)
        probed = {probe: probe.arguments for block in self.graph.blocks for probe in block.probes}
        for node in fixed:
            node.arguments = tuple([self.plain(argument) for argument in node.arguments])
        for block in self.graph.blocks:
            block.jumps = [Jump(jump.condition and self.plain(jump.condition), jump.target) for jump in block.jumps]
        while self.open_phis:
            self._complete(*self.open_phis.pop())
        self.graph.parameters = {self.plain(address): number for address, number in self.graph.parameters.items()}
        self._probe_operands(probed)

    def _probe_operands(self, probed: dict[Node, tuple[Value, ...]]) -> None:
        """A probe reports the words that WMMA gets, exchanged back. A plain copy could hide a wrong load."""
        used: dict[Value, tuple[ValuePair, ValuePair]] = {}
        for pair, tiled in self.wmma_pairs:
            for value in pair:
                if value.constant is None and value not in self.homes:  # the others have no plain copy
                    used.setdefault(value, (pair, tiled))
        for probe, values in probed.items():
            exchanged: dict[ValuePair, ValuePair] = {}
            arguments = list(probe.arguments)
            for index, value in enumerate(values):
                if value not in used or not self._can_exchange_at(probe, used[value][1]):
                    continue
                pair, tiled = used[value]
                if tiled not in exchanged:
                    exchanged[tiled] = self._exchange(Exchange(is_to_tile=False), tiled, probe.block, probe.position)
                arguments[index] = exchanged[tiled][pair.index(value)]
                if value.name:
                    arguments[index].name = f"{value.name}_used"
            probe.arguments = tuple(arguments)

    def _can_exchange_at(self, probe: Node, tiled: ValuePair) -> bool:
        are_made = all(self.graph.flow.dominates(word.node.block, probe.block) for word in tiled)
        return are_made and probe.block.is_convergent

    def plain(self, value: Value) -> Value:
        if value not in self.plain_values:
            node = value.node
            pair = self.homes.get(value)
            if pair is None or pair in self.in_progress:  # one of a pair may be an input of the other
                self._record(node.results, self._copy(node))
            else:
                tiled = self.tiled(pair, node.block)
                self._record(pair, self._exchange(Exchange(is_to_tile=False), tiled, node.block, node.position))
        return self.plain_values[value]

    def tiled(self, pair: ValuePair, wanted_in: BasicBlock) -> ValuePair:
        if pair in self.tiled_pairs:
            return self.tiled_pairs[pair]
        if pair in self.makers:
            self._multiply(self.makers[pair])
        elif self._can_write_down(pair):
            return self._write_down(pair, wanted_in)
        elif pair in self.graph.tile_form and pair not in self.in_progress:
            self.in_progress.add(pair)
            self.tiled_pairs[pair] = _named(pair, self._compute(pair))
            self.in_progress.remove(pair)
        else:
            plain = self.plain(pair[0]), self.plain(pair[1])
            position = max(value.node.position for value in pair)
            block = self._earliest(plain, wanted_in)
            return _named(pair, self._exchange(Exchange(is_to_tile=True), plain, block, position))
        return self.tiled_pairs[pair]

    def _record(self, values: Sequence[Value], placed: Sequence[Value]) -> None:
        for value, made in zip(values, placed, strict=True):
            made.name = made.name or value.name
            self.plain_values.setdefault(value, made)

    def _copy(self, node: Node) -> Sequence[Value]:
        build = self.build
        op = node.op
        if isinstance(op, Phi):
            build.move_to(node.block, node.position)
            phi = build.phi(op.type, is_uniform=node.results[0].known.is_uniform)
            self.open_phis.append(([phi], [node]))
            return phi.results
        arguments = [self.plain(argument) for argument in node.arguments]
        build.move_to(node.block, node.position)
        match op:
            case SourceOp():
                return [build.source(op)]
            case PureOp():
                return [build.apply(op, *arguments)]
            case LaneLoad():
                return [self._load(node, op, arguments, is_for_other_lanes=False)]
            case Transpose():
                return [self._transpose(arguments[0])]
        return build.node(op, arguments, after=node.after).results

    def _complete(self, made: list[Node], originals: list[Node]) -> None:
        if len(originals) == 1:
            made[0].arguments = tuple([self.plain(argument) for argument in originals[0].arguments])
            return
        first, second = originals
        incoming = zip(first.arguments, second.arguments, first.block.predecessors, strict=True)
        pairs = [self.tiled((a, b), source) for a, b, source in incoming]
        made[0].arguments = tuple(pair[0] for pair in pairs)
        made[1].arguments = tuple(pair[1] for pair in pairs)

    def _load(self, original: Node, load: LaneLoad, arguments: Sequence[Value], *, is_for_other_lanes: bool) -> Value:
        is_of_matrix = isinstance(load, FragmentLoad)  # which the warp moves as one, so any lane may have stored it
        if isinstance(load, FragmentLoad):
            address, offset = strided_address(self.build, arguments[0], arguments[1], load.lines, load.offsets)
        else:
            address, offset = lane_address(self.build, arguments[0], load.offsets)
        align = gcd(load.align, *load.skews)
        op = LoadWords(load.space, offset, align, is_for_other_lanes or is_of_matrix, 1, load.item, is_of_matrix)
        return self.build.node(op, [address], after=original.after).results[0]

    def _transpose(self, word: Value) -> Value:
        """Lane (g, t) gets rows 2t and 2t + 1 of column g."""
        rows = []
        for row in (0, 1):
            sources = tuple(8 * (lane & 3) + 4 * row + (lane >> 3) for lane in LANES)
            rows.append(self.build.shuffle(word, sources))
        return self.build.library("permute_bytes", [], [*rows, self.build.of_table(_HALF_SELECTORS)], Type.U32)

    def _can_write_down(self, pair: ValuePair) -> bool:
        if self.graph.are_lanes_renamed:
            return is_free(pair)
        return pair[0] is pair[1] and pair[0].known.is_uniform

    def _write_down(self, pair: ValuePair, block: BasicBlock) -> ValuePair:
        a, b = pair
        if a.known.table and b.known.table:
            low, high = in_tile_form(a.known.table, b.known.table)
            if is_short(low, a.bits) and is_short(high, a.bits):
                return self.build.of_table(low, a.type), self.build.of_table(high, a.type)
        first, second = self.plain(a), self.plain(b)
        if isinstance(a.op, Shuffle) and isinstance(b.op, Shuffle):  # addresses from the entry, wanted in a loop
            block = self.graph.entry
        self.build.move_to(block, a.node.position)
        chosen = self.build.select(self.build.of_table(_IS_SECOND_OF_PAIR, Type.BOOL), second, first)
        return chosen, chosen

    def _compute(self, pair: ValuePair) -> ValuePair:
        """In tile form, from its inputs in tile form."""
        build = self.build
        a, b = pair[0].node, pair[1].node
        if isinstance(a.op, Phi):
            build.move_to(a.block, a.position)
            phis = [build.phi(a.op.type), build.phi(a.op.type)]
            self.open_phis.append((phis, [a, b]))
            return phis[0].results[0], phis[1].results[0]
        inputs = [self.tiled(source, a.block) for source in self.graph.tile_form[pair]]
        whole = self.plain(a.arguments[0]) if isinstance(a.op, Shuffle) and not inputs else None
        build.move_to(a.block, min(a.position, b.position))
        match a.op, b.op:
            case LaneLoad() as first, LaneLoad() as second:
                loads = zip(_loads_in_tile_form(first, second), zip(*inputs, strict=True), strict=True)
                low, high = (self._load(a, load, arguments, is_for_other_lanes=True) for load, arguments in loads)
            case Shuffle() as first, Shuffle() as second if whole:
                low, high = (build.shuffle(whole, table) for table in in_tile_form(first.sources, second.sources))
            case Shuffle() as butterfly, _:
                low, high = self._butterfly(inputs[0], xor_mask(butterfly.sources) or 0)
            case PureOp() as op, _:
                low = self._apply(op, [source[0] for source in inputs])
                high = self._apply(op, [source[1] for source in inputs])
        return low, high

    def _butterfly(self, words: ValuePair, mask: int) -> ValuePair:
        """t0 is now the choice of word, so that part of the mask costs nothing."""
        low, high = reversed(words) if mask & 1 else words
        sources = tuple(lane ^ mask & ~1 for lane in LANES)
        return self.build.shuffle(low, sources), self.build.shuffle(high, sources)

    def _apply(self, op: PureOp, arguments: list[Value]) -> Value:
        """After a butterfly, one word of a pair is x + y and the other y + x. In one order, they are one node."""
        if op.commutes():
            arguments.sort(key=lambda value: (value.constant is not None, value.node.number))
        return self.build.apply(op, *arguments)

    def _exchange(self, op: Exchange, pair: ValuePair, block: BasicBlock, position: int) -> ValuePair:
        build = self.build
        build.move_to(block, position)
        lows, highs = [], []
        for words in zip(build.words(pair[0]), build.words(pair[1]), strict=True):
            low, high = build.node(op, words).results
            lows.append(low)
            highs.append(high)
        return build.of_words(lows, pair[0].type), build.of_words(highs, pair[0].type)

    def _earliest(self, pair: ValuePair, wanted_in: BasicBlock) -> BasicBlock:
        """Where to exchange a pair so that it is done once: the first block with both, and with all lanes."""
        best = wanted_in
        if self.graph.are_lanes_renamed:
            for block in self.graph.flow.dominators(wanted_in):
                if not all(self.graph.flow.dominates(value.node.block, block) for value in pair):
                    break
                if block.is_convergent:
                    best = block
        return best

    def _multiply(self, tile: TileView) -> None:
        given = tile.given
        if given[0] in self.tiled_pairs:
            return
        block = tile.node.block
        a, b = self._tiled_words(tile.a, block), self._tiled_words(tile.b, block)
        addends = list(tile.c)
        for (upper, lower), pair in zip(tile.row_places, tile.row_pairs(tile.c), strict=True):
            addends[upper], addends[lower] = self._for_wmma(pair, block)
        self.build.move_to(block, tile.node.position)
        op = Wmma(tile.form, saturates=tile.op.saturates)
        operands = [*self._operands(op, a, tile.form.a), *self._operands(op, b, tile.form.b)]
        results = self.build.node(op, [*operands, *addends]).results
        for pair, placed in zip(given, tile.row_pairs(results), strict=True):
            self.tiled_pairs[pair] = _named(pair, placed)

    def _tiled_words(self, factor: Sequence[Value], block: BasicBlock) -> list[Value]:
        words: list[Value] = []
        for pair in factor_pairs(factor):
            words += self._for_wmma(pair, block)
        return words

    def _for_wmma(self, pair: ValuePair, block: BasicBlock) -> ValuePair:
        tiled = self.tiled(pair, block)
        self.wmma_pairs.append((pair, tiled))
        return tiled

    def _operands(self, product: Wmma, words: list[Value], element: str) -> list[Value]:
        """A factor that is shallower than WMMA's 16 k ends in zeros."""
        size = product.kind.operand_words
        words = words + [self.build.constant(0)] * (size - len(words))
        makers = {"fp8": Fp8Operand(element, product.form.d), "half": HalfOperand(), "integers": IntegerOperand()}
        op = makers[product.kind.operand]
        return [self.build.node(op, words[start : start + size]).results[0] for start in range(0, len(words), size)]


def _loads_in_tile_form(first: LaneLoad, second: LaneLoad) -> list[LaneLoad]:
    align = min(first.align, second.align)
    tables = zip(in_tile_form(first.offsets, second.offsets), in_tile_form(first.skews, second.skews), strict=True)
    if isinstance(first, FragmentLoad) and isinstance(second, FragmentLoad):
        starts: list[LaneLoad] = [replace(first, lines=lines) for lines in in_tile_form(first.lines, second.lines)]
    else:
        starts = [first, first]
    loads = zip(starts, tables, strict=True)
    return [replace(start, offsets=offsets, align=align, skews=skews) for start, (offsets, skews) in loads]


def _named(pair: ValuePair, placed: ValuePair) -> ValuePair:
    for index, value in enumerate(placed):
        if pair[0].name and not value.name:
            value.name = f"{pair[0].name}_t{index}"
    return placed
