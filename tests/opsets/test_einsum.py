import numpy as np
import pytest

import frontend
from tests.support import check, every_version, run
from tests.support.samples import normal, symbolic

CASES = [
    ("ij,jk", [(2, 3), (3, 4)]),
    ("b i j , b k j -> b k i", [(2, 3, 4), (2, 5, 4)]),
    ("ba,aC", [(2, 3), (3, 4)]),
    ("i,j->ji", [(2,), (3,)]),
    ("ii", [(3, 3)]),
    ("iji->ji", [(3, 2, 3)]),
    ("...ii->...i", [(2, 3, 3)]),
    ("i...j,...jk", [(2, 1, 5, 3), (4, 1, 3, 2)]),
    ("...j,...j->...", [(2, 4, 3), (4, 3)]),
    ("ij,ij->i", [(2, 1), (1, 3)]),
    ("ab,cd,bc,e->ad", [(2, 3), (4, 5), (3, 4), (2,)]),
    (",i->i", [(), (3,)]),
    ("->", [()]),
    ("ij,jk", [(2, 0), (0, 3)]),
]


@pytest.mark.parametrize(("equation", "shapes"), CASES)
def test_equations(equation, shapes):
    arrays = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    expected = np.asarray(np.einsum(equation, *arrays))
    check("Einsum", 12, arrays, expected, equation=equation, atol=1e-5)
    unknown = [symbolic(x, *(f"d{i}{a}" for a in range(x.ndim))) for i, x in enumerate(arrays)]
    check("Einsum", 12, unknown, expected, equation=equation, atol=1e-5)


@every_version("Einsum")
def test_integers_are_exact(version):
    x, y = np.int64([[2**60 + 1, 2]]), np.int64([3, -1])
    check("Einsum", version, [x, y], np.int64([3 * 2**60 + 1]), equation="ij,j")
    check("Einsum", version, [np.uint8([200, 3])] * 2, np.uint8(40009 % 256), equation="i,i")


def test_symbolic_sizes_keep_their_names():
    x = normal(2, 3, 4)
    expected, fed = x @ x.swapaxes(1, 2), symbolic(x, "n", "s")
    graph = check("Einsum", 12, [fed, fed], expected, equation="bid,bjd->bij")
    assert str(graph.outputs["y0"].type) == "float[n, s, s]"


@pytest.mark.parametrize(
    "equation", ["ij", "ij,k", "ij,ik", "ii,jk", "ij,jk->z", "ij,jk->ii", "i.j,jk", "ij,jk->i->k"]
)
def test_invalid_equations(equation):
    with pytest.raises(frontend.InvalidModelError, match="'tested'"):
        run("Einsum", 12, [normal(2, 3), normal(3, 4)], equation=equation)
