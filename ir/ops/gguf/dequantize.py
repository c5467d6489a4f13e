"""The op that decodes blocks."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, UINT8
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_first_operand
from ir.ops.gguf.formats import FORMATS
from ir.ops.gguf.lanes import read_fields
from ir.ops.rules import common_dtype, element_count, require_rank, require_shape


@frozen
class DequantizePacked(Composite):
    """Decode uint8 ``[blocks, bytes]`` to float ``[blocks, elements]``.

    ``format`` names a GGUF block layout, such as ``gguf:q4_0``, which fixes both row lengths.
    """

    expands = True

    format: str

    def infer(self, b: Emitter, blocks: Value) -> Type:
        if self.format not in FORMATS:
            raise TypingError(f"the format {self.format!r} is not one of {list(FORMATS)}")
        format = FORMATS[self.format]
        common_dtype(blocks, among=[UINT8])
        require_rank(blocks, "the blocks", 2, 2)
        require_shape(b, blocks.shape[1:], (format.layout.itemsize,), "a block")
        return TensorType(FLOAT32, (blocks.shape[0], format.elements))

    def decompose(self, b: Emitter, blocks: Value) -> Value:
        format = FORMATS[self.format]
        return format.decode(**read_fields(b, blocks, format.layout)).value

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(results[0])

    batch = batch_first_operand
