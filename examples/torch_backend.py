"""ONNX on PyTorch, from NumPy's arrays to NumPy's. The kernels are in frontend/backends/torch.

run = torch_backend.build(frontend.convert("model.onnx"), device="cpu")
outputs = run({"x": array})
"""

from frontend.backends.torch.backend import Backend
from frontend.backends.torch.backend import Runner as build  # noqa: N813

__all__ = ["Backend", "build"]
