import subprocess
import sys
from pathlib import Path

import grimp
import networkx
import pytest

import frontend
import ir
from frontend import api

HEAVY = "networkx", "scipy", "ir.formats.stored", "ir.formats.drawing"


def test_no_module_imports_itself_through_others():
    """Imports inside functions and under ``TYPE_CHECKING`` count too."""
    graph = grimp.build_graph("frontend", "opsets", "ir", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "ir.core.dims.polynomial" in imports["ir.core.dims.spelling"]
    groups = networkx.strongly_connected_components(networkx.DiGraph(imports))
    assert [sorted(group) for group in groups if len(group) > 1] == []


def loaded_by(code):
    program = f"import sys\n{code}\nprint(*sys.modules)"
    root = Path(__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=root, capture_output=True, check=True
    )
    return done.stdout.decode().split()


def among(modules, *packages):
    return [name for name in modules for p in packages if f"{name}.".startswith(f"{p}.")]


def test_the_packages_load_only_what_they_use():
    assert not among(loaded_by("import frontend"), "numpy", "onnx", "ir", "opsets")
    assert not among(loaded_by("import ir"), *HEAVY, "ir.passes", "ir.runtime")


def test_a_conversion_loads_only_what_the_model_uses():
    model = """'<ir_version: 10, opset_import: ["" : 21]> g (float[N] x) => (y) { y = Neg(x) }'"""
    modules = loaded_by(
        f"import frontend, onnx\nstr(frontend.convert(onnx.parser.parse_model({model})))"
    )
    assert among(modules, "opsets.families") == ["opsets.families", "opsets.families.unary"]
    unused = "ir.passes.legalize", "ir.runtime.fast", "frontend.export", "frontend.comparison"
    assert not among(modules, *HEAVY, *unused)


@pytest.mark.parametrize("package", [frontend, ir])
def test_every_public_name_loads(package):
    assert set(package.__all__) <= set(dir(package))
    assert all(getattr(package, name) is not None for name in package.__all__)


def test_type_checkers_see_the_same_names():
    assert frontend.__all__ == api.__all__


def test_the_family_that_is_loaded_for_an_operator_translates_it():
    code = """
from opsets import families
from opsets.engine.registry import find_translation
assert all(find_translation("", operator, 23) for operator in families.HOME_OF)"""
    assert not among(loaded_by(code), "opsets.families.contrib")
