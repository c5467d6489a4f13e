import numpy as np
import pytest

import frontend
from tests.support.contrib import agree, integers, run_contrib
from tests.support.samples import normal, symbolic

STREAMS = np.int64(integers(3, 2, 3) % 7)


@pytest.mark.parametrize("positions", [np.int64([2]), np.int64([[0, 5, 1], [3, 3, 6]])])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 8), {}),
        ((2, 5, 3, 4), {"interleaved": 1}),
        ((2, 3, 16), {"num_heads": 2, "rotary_embedding_dim": 4}),
        ((2, 3, 8), {"num_heads": 2, "rotary_embedding_dim": 2}),
        ((2, 3, 8), {"scale": 2.0, "is_packed_batching": 1}),
    ],
)
def test_rotary_embedding(positions, shape, options):
    agree(
        "RotaryEmbedding", [symbolic(normal(*shape), "n"), positions, *normal(2, 7, 2)], **options
    )


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("sections", [[4, 2, 2], [1, 4, 3], [8, 0, 0]])
@pytest.mark.parametrize(
    ("x", "options"),
    [
        (symbolic(normal(2, 3, 32), "n", "s"), {"num_heads": 2, "scale": 1.5}),
        (symbolic(normal(2, 5, 3, 16), "n", None, "s"), {"interleaved": 1}),
        (normal(2, 3, 40), {"num_heads": 2, "rotary_embedding_dim": 16, "is_packed_batching": 1}),
    ],
)
def test_three_positions(layout, sections, x, options):
    inputs = [x, symbolic(STREAMS, None, "n", "s"), *normal(2, 7, 8)]
    agree("MRotaryEmbedding", inputs, mrope_section=sections, mrope_layout=layout, **options)


def test_sections_must_cover_the_pairs():
    inputs = [normal(2, 1, 3, 16), STREAMS, *normal(2, 7, 8)]
    with pytest.raises(frontend.InvalidModelError, match="add up to 8"):
        run_contrib("MRotaryEmbedding", inputs, mrope_section=[2, 2, 2])
