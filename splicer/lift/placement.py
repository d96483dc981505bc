"""From the graph of what NVIDIA's lanes hold to the graph of what the hardware does.

Each value is made on demand, either plain or as half of a pair in tile form, and an exchange appears only where the
form that a value was made in is not the one wanted.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from splicer.analysis.flow import Block
from splicer.lift.graph import Access, Graph, Kind, Node, Table, Value
from splicer.lift.instructions.common import call
from splicer.lift.lane_tables import LANES, in_tile_form, xor_mask
from splicer.lift.operations import Operations
from splicer.lift.packs import choose_packs, is_cheap_twice, is_free
from splicer.lift.sums import lane_address
from splicer.lift.tiles import Pair, Tile, pair_mmas, row_pairs
from splicer.lift.turning import turned_tiles
from splicer.support.gpus import Gpu


def place(graph: Graph, gpu: Gpu, is_convergent: Callable[[Block], bool] | None) -> Graph:
    """`is_convergent` is given when lanes are renamed. Without it, each tile gathers its own fragments."""
    return _Placer(graph, gpu, is_convergent).run()


class _Placer:
    def __init__(self, graph: Graph, gpu: Gpu, is_convergent: Callable[[Block], bool] | None) -> None:
        self.graph = graph
        self.has_fp8 = gpu.native_fp8
        self.is_convergent = is_convergent
        self.ops = Operations(Graph(graph.flow))
        self.tiles = pair_mmas(graph, neighbours_only=is_convergent is None)
        self.turned = turned_tiles(graph, self.tiles) if is_convergent else set()
        self.packs: dict[Pair, list[Pair]] = {}
        if is_convergent:
            self.packs = choose_packs(graph, dict.fromkeys(self.tiles.values()), self._maker, is_convergent)
        self.products: dict[Tile, Sequence[Value]] = {}
        self.homes = {value: pair for pair in self.packs for value in pair if not is_cheap_twice(value)}
        self.plain_values: dict[Value, Value] = {}
        self.tiled_pairs: dict[Pair, Pair] = {}
        self.in_progress: set[Pair] = set()
        self.open_phis: list[tuple[Sequence[Node], Node, Node | None]] = []

    def run(self) -> Graph:
        for tile in dict.fromkeys(self.tiles.values()):  # in order, which keeps the recursion shallow
            self._product(tile)
        for block, region in self.graph.regions.items():
            placed = self.ops.graph.regions[block]
            placed.effects = [self._copy(effect) for effect in region.effects]
            placed.probes = [self._copy(probe) for probe in region.probes]
            placed.jumps = [(condition and self.plain(condition), target) for condition, target in region.jumps]
        while self.open_phis:
            self._complete(*self.open_phis.pop())
        return self.ops.graph

    def plain(self, value: Value) -> Value:
        if value in self.plain_values:
            return self.plain_values[value]
        node, pair = value.node, self.homes.get(value)
        source = node.arguments[0] if node.kind is Kind.TRANSPOSE else value
        tile = self.tiles.get(source.node)
        if tile and tile in self.turned:
            words = self._turned_pair(tile, source.index)
            flipped = self._exchange("from_tile", words, source.node.block, node.position)[source.node is tile.second]
            self._record([value], [self.ops.transpose(flipped) if source is value else flipped])
            return self.plain_values[value]
        if node.kind is Kind.MMA:
            pair = next(each for each in row_pairs(node.results) if value in each)
        if pair is None or pair in self.in_progress:  # one of a pair may be an input of the other
            self._copy(node)
        else:
            self._record(pair, self._exchange("from_tile", self.tiled(pair, node.block), node.block, node.position))
        return self.plain_values[value]

    def tiled(self, pair: Pair, wanted_in: Block) -> Pair:
        if pair in self.tiled_pairs:
            return self.tiled_pairs[pair]
        if tile := self._maker(pair):
            self._record_tiled(pair, self._result(tile, pair))
        elif is_free(pair) and (self.is_convergent or (pair[0] is pair[1] and pair[0].is_uniform)):
            return self._write_down(pair, wanted_in)
        elif pair in self.packs and pair not in self.in_progress:
            self.in_progress.add(pair)
            self._record_tiled(pair, self._compute(pair))
            self.in_progress.remove(pair)
        else:
            plain = self.plain(pair[0]), self.plain(pair[1])
            position = max(value.node.position for value in pair)
            return _named(pair, self._exchange("to_tile", plain, self._earliest(plain, wanted_in), position))
        return self.tiled_pairs[pair]

    def _at(self, block: Block, position: int) -> Operations:
        self.ops.block, self.ops.position = block, position
        return self.ops

    def _record(self, values: Sequence[Value], placed: Sequence[Value]) -> None:
        for value, made in zip(values, placed, strict=True):
            made.name = made.name or value.name
            self.plain_values.setdefault(value, made)

    def _record_tiled(self, pair: Pair, placed: Pair) -> None:
        self.tiled_pairs[pair] = _named(pair, placed)

    def _copy(self, node: Node) -> Node:
        if node.kind is Kind.EFFECT and node.results and node.results[0] in self.plain_values:
            return self.plain_values[node.results[0]].node
        arguments = [] if node.kind is Kind.PHI else [self.plain(argument) for argument in node.arguments]
        ops = self._at(node.block, node.position)
        if node.kind is Kind.LOAD:
            assert isinstance(node.data, Access)
            made = self._load(arguments[0], node.data, node.data.offsets).node
        elif node.kind is Kind.TRANSPOSE:
            made = ops.transpose(*arguments).node
        else:
            made = ops.node(node.kind, node.text, arguments, [value.type for value in node.results], node.data)
        if node.kind is Kind.PHI:
            ops.graph.regions[node.block].phis.append(made)
            self.open_phis.append(([made], node, None))
        for value, copy in zip(node.results, made.results, strict=True):
            copy.is_uniform, copy.is_invariant, copy.table = value.is_uniform, value.is_invariant, value.table
        self._record(node.results, made.results)
        return made

    def _load(self, base: Value, access: Access, offsets: Table) -> Value:
        address, offset = lane_address(self.ops, base, offsets)
        return self.ops.node(Kind.LOAD, "", [address], ["u32"], replace(access, offsets=(offset,))).results[0]

    def _complete(self, made: Sequence[Node], phi: Node, partner: Node | None) -> None:
        if partner is None:
            made[0].arguments = tuple([self.plain(argument) for argument in phi.arguments])
            return
        incoming = zip(phi.arguments, partner.arguments, self.graph.predecessors(phi.block), strict=True)
        made[0].arguments, made[1].arguments = zip(
            *[self.tiled((a, b), source) for a, b, source in incoming], strict=True
        )

    def _write_down(self, pair: Pair, block: Block) -> Pair:
        a, b = pair
        if a.table and b.table:
            low, high = (self.ops.of_table(table, a.type) for table in in_tile_form(a.table, b.table))
            if low and high:
                return low, high
        first, second = self.plain(a), self.plain(b)
        ops = self._at(block, a.node.position)
        is_second = ops.of_table(tuple(lane & 1 for lane in LANES), "bool")
        assert is_second is not None
        return (chosen := ops.select(is_second, second, first)), chosen

    def _compute(self, pair: Pair) -> Pair:
        a, b = pair[0].node, pair[1].node
        if a.kind is Kind.PHI:
            phis = [self._at(a.block, a.position).node(Kind.PHI, "", (), [pair[0].type]) for _ in pair]
            self.ops.graph.regions[a.block].phis += phis
            self.open_phis.append((phis, a, b))
            return phis[0].results[0], phis[1].results[0]
        inputs = [self.tiled(source, a.block) for source in self.packs[pair]]
        whole = self.plain(a.arguments[0]) if a.kind is Kind.SHUFFLE and not inputs else None
        ops = self._at(a.block, min(a.position, b.position))
        if isinstance(a.data, Access) and isinstance(b.data, Access):
            access = replace(a.data, align=min(a.data.align, b.data.align), is_for_other_lanes=True)
            tables = in_tile_form(a.data.offsets, b.data.offsets)
            low, high = (self._load(inputs[0][j], access, tables[j]) for j in (0, 1))
        elif a.kind is Kind.SHUFFLE:
            assert isinstance(a.data, tuple) and isinstance(b.data, tuple)
            if whole:
                low, high = (ops.shuffle(whole, table) for table in in_tile_form(a.data, b.data))
            else:  # t0 is now the choice of word, so that part of a butterfly is free
                mask = xor_mask(a.data) or 0
                sources = tuple(lane ^ mask & ~1 for lane in LANES)
                low, high = (ops.shuffle(inputs[0][j ^ mask & 1], sources) for j in (0, 1))
        else:
            low, high = (ops.pure(a.text, _in_order(a, [p[j] for p in inputs]), pair[0].type) for j in (0, 1))
        return low, high

    def _exchange(self, direction: str, pair: Pair, block: Block, position: int) -> Pair:
        ops = self._at(block, position)
        moved = [
            ops.node(Kind.WARP, f"{direction}<L>({{0}}, {{1}})", words, ["u32", "u32"]).results
            for words in zip(ops.words(pair[0]), ops.words(pair[1]), strict=True)
        ]
        low, high = (ops.of_words([words[j] for words in moved], pair[0].bits) for j in (0, 1))
        return low, high

    def _earliest(self, pair: Pair, block: Block) -> Block:
        """Where to exchange a pair so that it is done once: the first block with both, and with all lanes."""
        best = block
        while self.is_convergent and block is not self.graph.flow.entry:
            block = self.graph.flow.dominator[block]
            if not all(self.graph.dominates(value.node.block, block) for value in pair):
                break
            best = block if self.is_convergent(block) else best
        return best

    def _maker(self, pair: Pair) -> Tile | None:
        """The tile that gives this pair in tile form as it is."""
        is_flipped = all(value.node.kind is Kind.TRANSPOSE for value in pair)
        a, b = (value.node.arguments[0] if is_flipped else value for value in pair)
        tile = self.tiles.get(a.node)
        if tile is None or (tile in self.turned) != is_flipped:
            return None
        is_whole = (b.node, b.index) == (tile.second, a.index) and a.node is tile.first
        return tile if (is_whole if is_flipped else pair in row_pairs(a.node.results)) else None

    def _result(self, tile: Tile, pair: Pair) -> Pair:
        if tile in self.turned:
            return self._turned_pair(tile, pair[0].node.arguments[0].index)
        count = tile.product.c_words
        words = self._product(tile)[0 if pair[0].node is tile.first else count :]
        return words[pair[0].index], words[pair[0].index + count // 2]

    def _turned_pair(self, tile: Tile, index: int) -> Pair:
        words = self._product(tile)
        return words[2 * index], words[2 * index + 1]

    def _product(self, tile: Tile) -> Sequence[Value]:
        if tile in self.products:
            return self.products[tile]
        product, block = tile.product, tile.first.block
        a, b = [[self.tiled(pair, block) for pair in pairs] for pairs in (tile.a, tile.b)]
        addends = self._addends(tile)
        ops = self._at(block, tile.second.position)
        sides = [(self._operands(a, product.a, tile), product.a), (self._operands(b, product.b, tile), product.b)]
        (left, left_type), (right, right_type) = reversed(sides) if tile in self.turned else sides
        kinds = f"{left_type}, {right_type}" if product.k == 32 else left_type
        slots = [f"{{{index}}}" for index in range(2 * len(left) + len(addends))]
        text = f"tile_k{max(product.k, 16)}<{len(addends)}, {kinds}>"
        text += f"({', '.join(slots[: 2 * len(left)])}, {{{{{', '.join(slots[2 * len(left) :])}}}}})"
        self.products[tile] = ops.node(Kind.MMA, text, [*left, *right, *addends], ["u32"] * len(addends)).results
        for pair in () if tile in self.turned else (*tile.d[0], *tile.d[1]):
            _named(pair, self._result(tile, pair))
        return self.products[tile]

    def _addends(self, tile: Tile) -> Sequence[Value]:
        earlier = self.tiles.get(tile.c[0][0][0].node)
        if earlier and earlier in self.turned and tile in self.turned:
            return self._product(earlier)
        halves = [[self.tiled(pair, tile.first.block) for pair in pairs] for pairs in tile.c]
        return [pair[j] for pairs in halves for j in (0, 1) for pair in pairs]

    def _operands(self, pairs: list[Pair], element: str, tile: Tile) -> list[Value]:
        if tile.product.k == 32:
            return [self._fp8_operand(pair, element, tile.product.accumulator) for pair in pairs]
        words = [word for pair in pairs for word in pair]
        words += [self.ops.constant(0)] * (4 - len(words))
        return [*self.ops.node(Kind.OPERAND, call("half_operand", 4), words, ["HalfOperand"]).results]

    def _fp8_operand(self, pair: Pair, element: str, accumulator: str) -> Value:
        text, words = call(f"fp8_operand<{element}, {accumulator}>", 2), list(pair)
        is_fresh = all(word.node.text == call("encode4<e4m3, false>", 2) for word in pair)
        if is_fresh and not self.has_fp8 and (element, accumulator) == ("e4m3", "f16"):
            # The codes would only be widened again.
            text, words = call("rounded_operand", 4), [half for word in pair for half in word.node.arguments]
        return self.ops.node(Kind.OPERAND, text, words, ["Fp8Operand"]).results[0]


def _in_order(node: Node, arguments: list[Value]) -> list[Value]:
    """After a butterfly, one word of a pair is x + y and the other y + x. In one order, they are one node."""
    return (
        sorted(arguments, key=lambda v: v.node.number) if node.text.startswith(("add<", "max<", "min<")) else arguments
    )


def _named(pair: Pair, placed: Pair) -> Pair:
    for index, value in enumerate(placed):
        value.name = value.name or (pair[0].name and f"{pair[0].name}_t{index}")
    return placed
