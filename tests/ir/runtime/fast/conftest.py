import pytest

from ir.runtime.fast import builder, chain, convolution


@pytest.fixture(scope="module")
def _tiny_blocks():
    """Small tensors take the paths of large ones, in several blocks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder, "SMALL", 1)
        patch.setattr(chain, "CACHED", 48)
        patch.setattr(convolution, "_UNFOLDED", 100)
        patch.setattr(convolution, "_FEWEST_ROWS", 1)
        patch.setattr(convolution, "_BAND", 3)
        yield
