"""Nodes are shared when their operations are equal, so equality must see the class and each field that counts."""

from dataclasses import field

from splicer.ir.ops import Op, operation


@operation
class Read(Op):
    offset: int
    align: int = field(compare=False)


@operation
class Write(Read):
    pass


def test_operations_are_equal_by_class_and_compared_fields():
    assert len({Read(0, 4), Read(0, 16)}) == 1
    assert Read(0, 4) != Read(4, 4)
    assert Read(0, 4) != Write(0, 4)
