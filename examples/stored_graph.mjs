// Runs a stored graph in JavaScript, with no dependencies. docs/stored-graphs.md has the format.
//
//   onnx-frontend convert mnist.onnx mnist.safetensors --set-dim 0=N \
//       --target examples/stored_graph.toml
//   node examples/stored_graph.mjs mnist.safetensors feeds.json
//
// The feeds, and the outputs that it prints, look like {"x": {"shape": [1, 2], "data": [0.5, 1]}}.

import { readFileSync } from "node:fs";

// ---- The file

const ARRAYS = { float: Float32Array, int32: Int32Array, int64: BigInt64Array, bool: Uint8Array };

function open(bytes) {
  const start = 8 + Number(bytes.readBigUInt64LE(0));
  if (start > bytes.length) throw new Error("the file is truncated, or is not safetensors");
  const header = JSON.parse(bytes.toString("utf8", 8, start));
  const { format, graph } = JSON.parse(header.__metadata__?.["onnx_frontend.graph"] ?? "{}");
  if (format !== 1) throw new Error("the file holds no graph of format 1");

  function read({ tensor: name, dtype, shape }) {
    const [first, end] = header[name].data_offsets;
    if (start + end > bytes.length) throw new Error("the file is truncated");
    const copy = Uint8Array.from(bytes.subarray(start + first, start + end)); // to align it
    return tensor(dtype, shape, Array.from(new (arrayOf(dtype))(copy.buffer), Number));
  }
  return { graph, read };
}

// ---- Tensors

function arrayOf(dtype) {
  if (!Object.hasOwn(ARRAYS, dtype)) throw new Error(`the dtype ${dtype} is not supported`);
  return ARRAYS[dtype];
}

const product = (numbers) => numbers.reduce((a, b) => a * b, 1);

// The kernels compute in floats. Integers are only sizes, which doubles hold exactly.
function tensor(dtype, shape, elements) {
  if (elements.length !== product(shape)) throw new Error(`the data does not fill [${shape}]`);
  if (dtype === "int64" && !elements.every(Number.isSafeInteger)) {
    throw new Error("an int64 past 2**53 is not supported");
  }
  return { dtype, shape, data: (dtype === "int64" ? Float64Array : arrayOf(dtype)).from(elements) };
}

// Every index of a shape, in row-major order.
function* indices(shape) {
  const index = shape.map(() => 0);
  for (let left = product(shape); left > 0; left--) {
    yield index;
    for (let axis = shape.length - 1; axis >= 0 && ++index[axis] === shape[axis]; axis--) {
      index[axis] = 0;
    }
  }
}

const tabulate = (dtype, shape, element) =>
  tensor(dtype, shape, Array.from(indices(shape), (index) => element(index)));

// The element at an index, which broadcasts: it may be longer, and any on an axis of size 1.
function at({ shape, data }, index) {
  const skipped = index.length - shape.length;
  return data[shape.reduce((flat, n, axis) => flat * n + (n > 1 ? index[skipped + axis] : 0), 0)];
}

function broadcastShape(a, b) {
  const rank = Math.max(a.length, b.length);
  const size = (shape, axis) => shape[axis - rank + shape.length] ?? 1;
  return Array.from({ length: rank }, (_, i) => (size(a, i) === 1 ? size(b, i) : size(a, i)));
}

// ---- Formulas, in BigInt since their arithmetic is exact

const FUNCTIONS = {
  add: (...terms) => terms.reduce((a, b) => a + b),
  mul: (...factors) => factors.reduce((a, b) => a * b),
  floordiv: (a, b) => (b === 0n ? 0n : (a - (((a % b) + b) % b)) / b),
  min: (...sizes) => sizes.reduce((a, b) => (b < a ? b : a)),
  max: (...sizes) => sizes.reduce((a, b) => (b > a ? b : a)),
  broadcast: (...sizes) => sizes.find((size) => size !== 1n) ?? 1n,
  if_equal: (a, b, then, otherwise) => (a === b ? then : otherwise),
  if_at_most: (a, b, then, otherwise) => (a <= b ? then : otherwise),
};

const RELATIONS = {
  equal: (a, b) => a === b,
  at_most: (a, b) => a <= b,
  broadcasts: (a, b) => a === b || a === 1n || b === 1n,
};

function evaluate(formula, variables) {
  if (typeof formula === "number") return BigInt(formula);
  const [[key, content]] = Object.entries(formula);
  if (key === "integer") return BigInt(content);
  if (key === "symbol" || key === "element") return BigInt(variables.get(content));
  return FUNCTIONS[key](...content.map((part) => evaluate(part, variables)));
}

// ---- Kernels: the ops of stored_graph.toml. Each takes the attributes, then the operands.

const COMBINERS = {
  sum: [0, (a, b) => a + b],
  prod: [1, (a, b) => a * b],
  max: [-Infinity, Math.max],
  min: [Infinity, Math.min],
};

const unary = (f) => (_, x) => tensor(x.dtype, x.shape, x.data.map((element) => f(element)));
const binary = (f) => (_, x, y) =>
  tabulate(x.dtype, broadcastShape(x.shape, y.shape), (index) => f(at(x, index), at(y, index)));

// How many windows fit on each spatial axis, and the taps of one that are not in the padding.
function windows({ strides, dilations, before, after }, x, sizes) {
  const lengths = x.shape.slice(2);
  const counts = lengths.map((length, i) => {
    const room = length + before[i] + after[i] - (sizes[i] - 1) * dilations[i] - 1;
    return Math.max(Math.floor(room / strides[i]) + 1, 0);
  });
  function* taps(window) {
    for (const tap of indices(sizes)) {
      const place = tap.map((t, i) => window[i] * strides[i] + t * dilations[i] - before[i]);
      if (place.every((p, i) => p >= 0 && p < lengths[i])) yield [tap, place];
    }
  }
  return { counts, taps };
}

const KERNELS = {
  add: binary((a, b) => a + b),
  mul: binary((a, b) => a * b),
  max: binary(Math.max),
  sub: binary((a, b) => a - b),
  div: binary((a, b) => a / b),
  exp: unary(Math.exp),
  reshape: (_, x, sizes) => tensor(x.dtype, [...sizes.data], x.data),

  transpose: ({ order }, x) =>
    tabulate(x.dtype, order.map((axis) => x.shape[axis]), (index) =>
      at(x, order.map((_, axis) => index[order.indexOf(axis)]))),

  matmul(_, x, y) {
    const batch = broadcastShape(x.shape.slice(0, -2), y.shape.slice(0, -2));
    return tabulate(x.dtype, [...batch, x.shape.at(-2), y.shape.at(-1)], (index) => {
      const [outer, [row, column]] = [index.slice(0, -2), index.slice(-2)];
      let sum = 0;
      for (let k = 0; k < x.shape.at(-1); k++) {
        sum += at(x, [...outer, row, k]) * at(y, [...outer, k, column]);
      }
      return sum;
    });
  },

  conv(attributes, x, w, bias) {
    const [filters, channels, ...sizes] = w.shape;
    const { counts, taps } = windows(attributes, x, sizes);
    return tabulate(x.dtype, [x.shape[0], filters, ...counts], ([n, m, ...window]) => {
      const first = Math.floor((m * attributes.groups) / filters) * channels;
      let sum = bias.data[m];
      for (const [tap, place] of taps(window)) {
        for (let c = 0; c < channels; c++) {
          sum += at(x, [n, first + c, ...place]) * at(w, [m, c, ...tap]);
        }
      }
      return sum;
    });
  },

  reduce_window(attributes, x) {
    const [identity, combine] = COMBINERS[attributes.combiner];
    const { counts, taps } = windows(attributes, x, attributes.sizes);
    return tabulate(x.dtype, [...x.shape.slice(0, 2), ...counts], ([n, c, ...window]) =>
      [...taps(window)].reduce((y, [, place]) => combine(y, at(x, [n, c, ...place])), identity));
  },

  reduce({ combiner, axes, keepdims }, x) {
    const [identity, combine] = COMBINERS[combiner];
    const reduced = x.shape.map((_, axis) => axes === null || axes.includes(axis));
    const kept = x.shape.map((size, axis) => (reduced[axis] ? 1 : size));
    const inner = x.shape.map((size, axis) => (reduced[axis] ? size : 1));
    const { data } = tabulate(x.dtype, kept, (index) => {
      let y = identity;
      for (const step of indices(inner)) y = combine(y, at(x, step.map((s, i) => s + index[i])));
      return y;
    });
    return tensor(x.dtype, kept.filter((_, axis) => keepdims || !reduced[axis]), data);
  },

  // Every backend has these two.
  sizes({ formulas, shape, dtype, sources }, ...operands) {
    const variables = new Map(sources.map(({ variable, operand, index }) =>
      "symbol" in variable
        ? [variable.symbol, operands[operand].shape[index]]
        : [variable.element, operands[operand].data[index]]));
    return tensor(dtype, shape, formulas.map((formula) => Number(evaluate(formula, variables))));
  },

  check({ message }, holds) {
    if (!holds.data.every(Boolean)) throw new Error(message);
  },
};

// ---- Running

// The feeds by the numbers of their values, checked against the types and the constraints.
function admit({ graph, read }, feeds) {
  const results = graph.nodes.flatMap((node) => node.outputs.map(({ type }) => ({ node, type })));
  const [admitted, symbols] = [new Map(), new Map()];
  for (const { name, value } of graph.inputs) {
    const { node, type } = results[value];
    const feed = feeds[name] ?? (node.attributes.default && read(node.attributes.default));
    if (!feed) throw new Error(`the input ${name} is missing`);
    const fits = (size, axis) => {
      if (size.symbol && !symbols.has(size.symbol)) symbols.set(size.symbol, feed.shape[axis]);
      return evaluate(size, symbols) === BigInt(feed.shape[axis]);
    };
    if (type.shape && !(type.shape.length === feed.shape.length && type.shape.every(fits))) {
      throw new Error(`the input ${name} cannot have the shape [${feed.shape}]`);
    }
    admitted.set(value, tensor(type.dtype, feed.shape, feed.data));
  }
  for (const { condition: { left, relation, right }, reason } of graph.constraints) {
    if (!RELATIONS[relation](evaluate(left, symbols), evaluate(right, symbols))) {
      throw new Error(reason);
    }
  }
  return admitted;
}

function run(file, feeds) {
  const [admitted, values] = [admit(file, feeds), []];
  for (const { op, attributes, inputs, outputs } of file.graph.nodes) {
    const operands = inputs.map((number) => values[number]);
    let result;
    if (op === "input") result = admitted.get(values.length);
    else if (op === "constant") result = file.read(attributes.array);
    else if (Object.hasOwn(KERNELS, op)) result = KERNELS[op](attributes, ...operands);
    else throw new Error(`there is no kernel for ${op}; legalize for stored_graph.toml`);
    if (outputs.length) values.push(result);
  }
  return Object.fromEntries(file.graph.outputs.map(({ name, value }) =>
    [name, { shape: values[value].shape, data: [...values[value].data] }]));
}

const [model, feeds] = process.argv.slice(2);
const outputs = run(open(readFileSync(model)), JSON.parse(readFileSync(feeds, "utf8")));
console.log(JSON.stringify(outputs));
