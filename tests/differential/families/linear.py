"""Products of matrices, and attention."""

from tests.differential.families.idioms import epilogue
from tests.differential.graph import FLOATS
from tests.differential.recipes import draws


def right_factor(g, x):
    """The shape of what ``x`` can be multiplied by."""
    if g.chance(0.15):
        return [x.shape[-1]]
    batch = [g.pick(n, n, 1) for n in x.shape[g.rng.randint(0, x.rank) : -2]]
    if x.rank <= 2 and g.chance(0.2):
        batch = [g.size()]
    return [*batch, x.shape[-1], g.size()]


@draws("MatMul", weight=4)
def matmul(g, operator):
    x = g.operand(operator, [1, 2, 3, 4])
    return epilogue(g, g.op(operator, x, g.fresh(x.dtype, right_factor(g, x))), -1)


@draws("Gemm", weight=2)
def gemm(g, operator):
    a, flip_a, flip_b = g.operand(operator, [2]), g.maybe(0, 1), g.maybe(0, 1)
    (rows, inner), columns = a.shape[:: -1 if flip_a else 1], g.size()
    b = g.fresh(a.dtype, [columns, inner] if flip_b else [inner, columns])
    c = g.fresh(a.dtype, g.pick([], [1], [columns], [rows, 1], [1, columns], [rows, columns]))
    c = c if g.opset < 11 else g.maybe(c)
    alpha, beta = g.maybe(0.5, 1.0, 2.0), g.maybe(0.0, 0.5, 1.0, 2.0)
    return g.op(operator, a, b, c, transA=flip_a, transB=flip_b, alpha=alpha, beta=beta)


@draws("Einsum", weight=2)
def einsum(g, operator):
    x = g.operand(operator, [1, 2, 3])
    sizes = dict(zip("abc", x.shape, strict=False))
    terms = ["".join(sizes)]
    if g.chance(0.8):
        sizes["d"] = g.size()
        terms.append("".join(g.rng.choices(list(sizes), k=g.pick(1, 2, 2, 3))))
    used = sorted(set("".join(terms)))
    kept = "".join(g.rng.sample(used, g.rng.randint(0, len(used))))
    equation = ",".join(terms) + g.pick(f"->{kept}", f"->{kept}", "")
    if "a" in kept and all(term.count("a") == 1 for term in terms) and g.chance(0.4):
        equation = equation.replace("a", "...")
    others = [g.fresh(x.dtype, [sizes[letter] for letter in term]) for term in terms[1:]]
    return g.op(operator, x, *others, equation=equation)


@draws("Det")
def det(g, operator):
    """Of small elements, since elimination loses in proportion to their products."""
    side, batch = g.pick(1, 2, 3), [g.size() for _ in range(g.pick(0, 1, 2))]
    return g.op(operator, g.input("float32", [*batch, side, side], low=-1, high=1))


@draws("Attention", weight=3)
def attention(g, operator):
    dtype, batch, queries, keys = g.dtype(FLOATS[:2]), g.size(), g.size(), g.size()
    has_past = g.chance(0.3)
    keys = queries if has_past else keys  # onnxruntime lets a lone query see all new keys
    shared, width, is_packed = g.pick(1, 2), g.pick(1, 2, 4), g.chance(0.4)
    heads, value_width = shared * g.pick(1, 2), g.pick(width, 3)

    def split(count, length, size, is_packed=is_packed):
        shape = [batch, length, count * size] if is_packed else [batch, count, length, size]
        return g.input(dtype, shape, low=-1, high=1)

    operands = [split(heads, queries, width), split(shared, keys, width)]
    operands.append(split(shared, keys, value_width))
    named = {"q_num_heads": heads, "kv_num_heads": shared} if is_packed else {}
    if has_past:
        past = g.size()
        named["past_key"] = split(shared, past, width, is_packed=False)
        named["past_value"] = split(shared, past, value_width, is_packed=False)
    elif g.chance(0.6):
        lead = g.pick([], [1, 1], [batch, 1], [batch, heads])
        named["attn_mask"] = g.fresh(g.pick(dtype, "bool"), [*lead, queries, keys])
    named |= {"is_causal": g.maybe(0, 1), "scale": g.maybe(0.25, 1.0), "softcap": g.maybe(2.0)}
    return g.op(operator, *operands, outputs=3 if has_past else 1, **named)


@draws("RotaryEmbedding")
def rotary_embedding(g, operator):
    dtype, batch, length, heads = g.dtype(FLOATS[:2]), g.size(), g.size(), g.pick(1, 2)
    width, is_packed = g.pick(2, 4, 6), g.chance(0.5)
    x = g.input(
        dtype, [batch, length, heads * width] if is_packed else [batch, heads, length, width]
    )
    turned = g.maybe(2, width)
    positions = g.maybe(g.input("int64", [batch, length], low=0, high=7))
    table = [*([8] if positions else [batch, length]), (turned or width) // 2]
    cos, sin = (g.fresh(dtype, table, low=-1, high=1) for _ in range(2))
    named = {"interleaved": g.maybe(0, 1), "num_heads": heads if is_packed else None}
    return g.op(operator, x, cos, sin, positions, rotary_embedding_dim=turned, **named)
