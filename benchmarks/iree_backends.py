"""Two ways from ONNX into IREE, as ONNX backends: our StableHLO, and IREE's own importer."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from iree import compiler, runtime
from onnx.backend import base

import frontend

FLAGS = [
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-opt-const-eval=false",
    "--mlir-disable-threading",
]


def compiled(path, input_type="stablehlo"):
    """The module's public function, from NumPy's arrays to a list of them."""
    binary = compiler.compile_file(
        str(path), target_backends=["llvm-cpu"], input_type=input_type, extra_args=FLAGS
    )
    config = runtime.Config("local-sync")
    module = runtime.VmModule.copy_buffer(config.vm_instance, binary)
    name = next(n for n in module.function_names if n != "__init" and "$" not in n)
    function = runtime.load_vm_module(module, config)[name]

    def run(*inputs):
        results = function(*map(np.asarray, inputs))
        return [np.array(x.to_host()) for x in (results if type(results) is tuple else [results])]

    return run


def signed_as(dtype, x):
    """IREE's integers have no sign."""
    return x.view(dtype) if dtype.kind == "u" and x.dtype == f"i{dtype.itemsize}" else x


def through_stablehlo(graph, device="CPU"):
    with TemporaryDirectory() as folder:
        frontend.to_stablehlo(graph, path := Path(folder, "model.mlir"))
        run = compiled(path)

    def program(feeds):
        results = zip(graph.outputs.items(), run(*map(feeds.get, graph.inputs)), strict=True)
        return {name: signed_as(value.dtype, x) for (name, value), x in results}

    return program


Ours = frontend.as_backend(through_stablehlo)


class Prepared(base.BackendRep):
    def __init__(self, function, model):
        self._function = function
        self._codes = [output.type.tensor_type.elem_type for output in model.graph.output]

    def run(self, inputs, **_):
        dtypes = map(onnx.helper.tensor_dtype_to_np_dtype, self._codes)
        return list(map(signed_as, dtypes, self._function(*inputs)))


class Importer(base.Backend):
    @classmethod
    def prepare(cls, model, device="CPU", **_):
        from iree.compiler.tools.import_onnx import __main__ as tool

        with TemporaryDirectory() as folder:
            source, path = Path(folder, "model.onnx"), Path(folder, "model.mlir")
            onnx.save(model, source)
            # Its guide asks that a model older than opset 17 be upgraded.
            is_old = any(not o.domain and o.version < 17 for o in model.opset_import)
            upgrade = ["--opset-version", "17"] if is_old else []
            tool.main(tool.parse_arguments([str(source), "-o", str(path), *upgrade]))
            return Prepared(compiled(path, "onnx"), model)

    @classmethod
    def supports_device(cls, device):
        return device == "CPU"
