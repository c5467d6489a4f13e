"""The operators that onnxruntime's optimiser and quantizers write, in the domain com.microsoft.

onnx has no schemas for them. So inputs go by position, each translator states its own defaults
and checks its own types, and whatever it leaves unread is refused.
"""
