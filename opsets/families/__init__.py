"""The translators, a module to an operator family.

A common operator loads its own family, and any other loads them all.
"""

_COMMON = {
    "activations": "Relu Sigmoid HardSwish Softplus LeakyRelu Elu HardSigmoid Gelu PRelu Clip",
    "arithmetic": "Add Sub Mul Div And Or Xor Equal Less Greater LessOrEqual GreaterOrEqual",
    "attention": "Attention RotaryEmbedding",
    "casts": "Cast CastLike",
    "combining": "Pow Where Mod Max Min Sum",
    "control.branching": "If",
    "control.loop": "Loop",
    "convolution": "Conv ConvTranspose",
    "cumulative": "CumSum",
    "einsum": "Einsum",
    "linear": "MatMul Gemm",
    "normalization": "LayerNormalization RMSNormalization InstanceNormalization BatchNormalization",
    "pooling": "AveragePool MaxPool GlobalAveragePool GlobalMaxPool",
    "quantization": "QuantizeLinear DequantizeLinear DynamicQuantizeLinear MatMulInteger",
    "random": "RandomUniformLike RandomNormalLike Dropout",
    "ranking": "ArgMax ArgMin TopK",
    "recurrent": "RNN GRU LSTM",
    "reductions": "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum",
    "reshape": "Reshape",
    "sampling.resize": "Upsample Resize",
    "softmax": "Softmax LogSoftmax",
    "sources": "Constant Identity Shape Size",
    "tensors.axes": "Squeeze Unsqueeze Flatten Transpose",
    "tensors.gathering": "Gather GatherElements GatherND NonZero",
    "tensors.joining": "Concat Split",
    "tensors.padding": "Pad",
    "tensors.patterns": "Trilu OneHot",
    "tensors.repeating": "ConstantOfShape Expand Tile Range",
    "tensors.scattering": "ScatterElements ScatterND",
    "tensors.slicing": "Slice",
    "unary": "Abs Neg Ceil Floor Round Sqrt Reciprocal Exp Log Erf Sin Cos Tanh IsNaN Not",
}

HOME_OF = {operator: family for family, names in _COMMON.items() for operator in names.split()}
