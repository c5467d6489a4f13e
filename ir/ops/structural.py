"""The ops that do no arithmetic on tensors. A runtime has them, so every target does."""

from ir.core.op import Constant, Input
from ir.ops.containers import optionals, sequences
from ir.ops.control import If, Scan, While
from ir.ops.maps import MapEntries, ZipMaps
from ir.ops.sizes import Check, ShapeOf, Sizes

STRUCTURAL = (
    *(Input, Constant, Sizes, ShapeOf, Check),
    *(If, Scan, While),
    *(sequences.SequenceOf, sequences.SequenceLength, sequences.SequenceJoin),
    *(sequences.SequenceAt, sequences.SequenceInsert, sequences.SequenceErase),
    *(optionals.OptionalOf, optionals.OptionalEmpty, optionals.OptionalHas, optionals.OptionalGet),
    *(MapEntries, ZipMaps),
)
