"""Why a node stops the proof, in words."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import frozen

from ir.core.graph import Node, Value
from ir.passes.batching.rows.layout import Layout, MixedRowsError, SharedInputError


@frozen
class Refusal:
    node: Node

    def mixes(self, known: Mapping[int, Layout]) -> MixedRowsError:
        places = [f"axis {at.axis} of {_spelled(self.node.inputs[i])}" for i, at in known.items()]
        values = (*self.node.inputs, *self.node.outputs)
        is_plain = self.node.op.is_built_in() and all(x.type.shape is not None for x in values)
        verb = "mixes" if is_plain else "may mix"
        return self._error(f"{verb} the rows of the batch, which lie along {' and '.join(places)}")

    def differs(self, value: Value, layout: Layout) -> MixedRowsError:
        return self._error(
            f"does not treat the rows of the batch alike: they meet axis {layout.axis} of "
            f"{_spelled(value)}, which does not repeat for each"
        )

    def needs_input(self, value: Value, layout: Layout) -> MixedRowsError:
        what = f"pairs the rows of the batch with axis {layout.axis} of input {_spelled(value)}"
        return SharedInputError.of(self._error(f"{what}, which they share").message, value, layout)

    def reads_all_rows(self, value: Value) -> MixedRowsError:
        return self._error(
            f"mixes the rows of the batch, since all of them decide {_spelled(value)}"
        )

    def leaves_its_row(self) -> MixedRowsError:
        return self._error(
            "may mix the rows of the batch, since an index can point into another row"
        )

    def numbers_the_rows(self) -> MixedRowsError:
        return self._error(
            "does not treat the rows of the batch alike: its result depends on a row's place, or "
            "on an index that may point into another row"
        )

    def has_unknown_sizes(self) -> MixedRowsError:
        return self._error("may mix the rows of the batch, since the data decides its shape")

    def interleaves(self, name: str, layout: Layout) -> MixedRowsError:
        return self._error(
            f"mixes the rows of the batch along axis {layout.axis} of output {name!r}"
        )

    def _error(self, what: str) -> MixedRowsError:
        return MixedRowsError(f"{self.node.place} {what}")


def _spelled(value: Value) -> str:
    return f"{value.name!r} ({value.type})" if value.name else str(value.type)
