"""What Python's comparisons give for a formula: enough for ``require`` to see what was asked."""

from typing import Any, NoReturn

from attrs import frozen


class Difference(int):
    """The bool that ``==`` (false) or ``!=`` (true) gives for two different formulas."""

    sides: tuple[Any, Any]

    def __repr__(self) -> str:
        return repr(bool(self))


@frozen
class Ordering:
    """``lesser <= greater``."""

    lesser: Any
    greater: Any

    def __bool__(self) -> NoReturn:
        raise TypeError(f"whether {self.lesser} <= {self.greater} depends on the run")
