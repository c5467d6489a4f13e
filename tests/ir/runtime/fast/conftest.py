import pytest

from ir.runtime.fast import attention, builder, chain, convolution, images, winograd


@pytest.fixture(scope="module")
def _tiny_blocks():
    """Small tensors take the paths of large ones, in several blocks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder, "SMALL", 1)
        patch.setattr(chain, "CACHED", 48)
        patch.setattr(convolution, "_UNFOLDED", 100)
        patch.setattr(convolution, "_FEWEST_ROWS", 1)
        patch.setattr(images, "BAND", 3)
        patch.setattr(winograd, "_TILES", 5)
        patch.setattr(attention, "_FEWEST_QUERIES", 2)
        yield
