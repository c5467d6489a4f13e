"""Why a model cannot be converted."""

from ir.errors import Error


class ConversionError(Error):
    """The base of the errors that ``convert`` raises."""


class InvalidModelError(ConversionError):
    """The file or model is not valid ONNX, or has shapes that can never fit."""


class UnsupportedError(ConversionError):
    """An unknown operator, domain or opset, or a refused dtype."""


class LimitError(ConversionError):
    """The model is past a stated limit of nesting or size."""
