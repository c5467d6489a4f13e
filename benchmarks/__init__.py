"""Times the interpreter beside onnxruntime and onnx.reference: ``python -m benchmarks``."""
