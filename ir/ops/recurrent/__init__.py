"""The recurrent layers."""

from ir.ops.recurrent.activation import Activation, Function
from ir.ops.recurrent.cells import Gru, Lstm, Rnn
from ir.ops.recurrent.layer import Recurrent

__all__ = ["Activation", "Function", "Gru", "Lstm", "Recurrent", "Rnn"]
