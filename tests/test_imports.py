import grimp
import networkx


def test_no_module_imports_itself_through_others():
    """Imports inside functions and under ``TYPE_CHECKING`` count too."""
    graph = grimp.build_graph("frontend", "opsets", "ir", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "ir.core.dims.polynomial" in imports["ir.core.dims.spelling"]
    groups = networkx.strongly_connected_components(networkx.DiGraph(imports))
    assert [sorted(group) for group in groups if len(group) > 1] == []
