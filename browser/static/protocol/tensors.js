// Follows protocol/tensors.py: named tensors as safetensors, in float32 or as int8 with stochastic rounding.

import { EdgewitError } from "./errors.js";

/**
 * @typedef {Float32Array | Float64Array | Int8Array | Uint8Array | Int16Array | Uint16Array | Int32Array
 *   | Uint32Array | BigInt64Array | BigUint64Array} TypedArray
 */
/**
 * @template {TypedArray} [Data=Float32Array]
 * @typedef {{ shape: number[], data: Data }} Tensor
 */
/**
 * @template {TypedArray} [Data=Float32Array]
 * @typedef {Record<string, Tensor<Data>>} Tensors
 */

/** No honest delta comes near this: features are standardised, so one such weight saturates a softmax. */
export const MAX_MAGNITUDE = 1e4;

const MAX_HEADER_BYTES = 4096;
const LENGTH_BYTES = 8;

/** In the order in which safetensors writes them. The widest come first, so that all are aligned. */
const TYPES = Object.entries({
  U64: BigUint64Array,
  I64: BigInt64Array,
  F64: Float64Array,
  F32: Float32Array,
  U32: Uint32Array,
  I32: Int32Array,
  U16: Uint16Array,
  I16: Int16Array,
  I8: Int8Array,
  U8: Uint8Array,
});

/**
 * The very bytes that the safetensors library writes.
 * @param {Tensors<TypedArray>} tensors
 */
export function pack(tensors) {
  const names = Object.keys(tensors).sort();
  const entries = [];
  const parts = [];
  let size = 0;
  for (const [dtype, Type] of TYPES) {
    for (const name of names.filter((each) => tensors[each].data instanceof Type)) {
      const { shape, data } = tensors[name];
      if (sizeOf(shape) !== data.length) throw new RangeError(`${name} has ${data.length} values, not [${shape}]`);
      const about = { dtype, shape, data_offsets: [size, size + data.byteLength] };
      entries.push(`${JSON.stringify(name)}:${JSON.stringify(about)}`);
      parts.push({ start: size, bytes: new Uint8Array(data.buffer, data.byteOffset, data.byteLength) });
      size += data.byteLength;
    }
  }
  if (parts.length < names.length) throw new TypeError("A tensor's data must be a typed array.");
  const header = new TextEncoder().encode(`{${entries.join(",")}}`);
  const body = LENGTH_BYTES + Math.ceil(header.length / 8) * 8;
  const packed = new Uint8Array(body + size).fill(" ".charCodeAt(0), LENGTH_BYTES, body);
  new DataView(packed.buffer).setBigUint64(0, BigInt(body - LENGTH_BYTES), true);
  packed.set(header, LENGTH_BYTES);
  for (const { start, bytes } of parts) packed.set(bytes, body + start);
  return packed;
}

/**
 * Read bytes that are not trusted. Each tensor gets a copy of its own.
 * @param {Uint8Array} bytes
 * @returns {Tensors<TypedArray>}
 */
export function unpack(bytes) {
  if (bytes.length < LENGTH_BYTES) throw notSafetensors("it ends before its header");
  const length = Number(new DataView(bytes.buffer, bytes.byteOffset).getBigUint64(0, true));
  if (length > MAX_HEADER_BYTES) {
    throw new EdgewitError(`it is not safetensors with a header of at most ${MAX_HEADER_BYTES} bytes`);
  }
  if (LENGTH_BYTES + length > bytes.length) throw notSafetensors("it ends within its header");
  const body = bytes.subarray(LENGTH_BYTES + length);
  const places = Object.entries(objectFrom(bytes.subarray(LENGTH_BYTES, LENGTH_BYTES + length), notSafetensors))
    .filter(([name]) => name !== "__metadata__")
    .map(([name, about]) => placeOf(name, about))
    .sort((one, other) => one.start - other.start || one.end - other.end);
  const ends = [0, ...places.map(({ end }) => end)];
  if (places.some(({ start }, index) => start !== ends[index]) || ends.at(-1) !== body.length) {
    throw notSafetensors("its tensors do not cover its bytes exactly");
  }
  return Object.fromEntries(
    places.map(({ name, Type, shape, start, end }) => [name, { shape, data: new Type(body.slice(start, end).buffer) }]),
  );
}

/**
 * A JSON object from bytes that are not trusted.
 * @param {Uint8Array} bytes
 * @param {(reason: string) => Error} refusal
 * @returns {Record<string, any>}
 */
export function objectFrom(bytes, refusal) {
  let found;
  try {
    found = JSON.parse(new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes));
  } catch {
    throw refusal("its description is not JSON");
  }
  if (found === null || typeof found !== "object" || Array.isArray(found)) {
    throw refusal("its description is not a JSON object");
  }
  return found;
}

/**
 * All the values, in the order of their tensors' names.
 * @param {Tensors} tensors
 */
export function flatten(tensors) {
  const vector = new Float32Array(Object.values(tensors).reduce((size, { data }) => size + data.length, 0));
  let filled = 0;
  for (const name of Object.keys(tensors).sort()) {
    vector.set(tensors[name].data, filled);
    filled += tensors[name].data.length;
  }
  return vector;
}

/**
 * A delta as it is sent. Int8 rounds up or down at random, so that its errors average to nothing.
 * @param {Tensors} delta
 * @param {string} codec
 * @param {import("./seeds.js").Generator} rounding
 */
export function encoded(delta, codec, rounding) {
  if (codec === "float32") return delta;
  if (codec !== "int8") throw new EdgewitError(`This device does not know the codec ${codec}.`);
  /** @type {Tensors<TypedArray>} */
  const packed = {};
  for (const name of Object.keys(delta).sort()) {
    const { shape, data } = delta[name];
    const step = Math.fround(largestOf(data) / 127);
    const scale = step === 0 ? 1 : step; // NaN stays, so that the coordinator refuses a delta that has diverged
    const steps = rounding.random(data.length).map((draw, at) => Math.floor(Math.fround(data[at] / scale) + draw));
    packed[name] = { shape, data: new Int8Array(steps.map((each) => Math.min(Math.max(each, -127), 127))) };
    packed[`${name}.scale`] = { shape: [1], data: Float32Array.of(scale) };
  }
  return packed;
}

/**
 * The tensors, unless they differ from these shapes, are not float32, or hold a value beyond the limit.
 * @param {Tensors<TypedArray>} tensors
 * @param {Record<string, number[]>} shapes
 */
export function checked(tensors, shapes, limit = MAX_MAGNITUDE) {
  const names = Object.keys(shapes).sort();
  if (Object.keys(tensors).length !== names.length || names.some((name) => !tensors[name])) {
    throw new EdgewitError(`its tensors' names are not ${names.join(", ")}`);
  }
  for (const name of names) {
    const { shape, data } = tensors[name];
    if (!(data instanceof Float32Array)) throw new EdgewitError(`${name} is not float32`);
    if (`${shape}` !== `${shapes[name]}`) throw new EdgewitError(`${name} has shape [${shape}], not [${shapes[name]}]`);
    const largest = largestOf(data);
    if (!Number.isFinite(largest)) throw new EdgewitError(`${name} holds NaN or infinity`);
    if (largest > limit) {
      throw new EdgewitError(`${name} holds a value as large as ${largest.toPrecision(3)}, over the limit of ${limit}`);
    }
  }
  return /** @type {Tensors} */ (tensors);
}

/**
 * @param {string} name
 * @param {any} about
 */
function placeOf(name, about) {
  const { dtype, shape, data_offsets: offsets } = about ?? {};
  if (!areCounts(shape) || !areCounts(offsets) || offsets.length !== 2) {
    throw notSafetensors("a tensor lacks its shape or its offsets");
  }
  const Type = TYPES.find(([known]) => known === dtype)?.[1];
  if (!Type) throw new EdgewitError("it holds a tensor of an unknown type");
  const [start, end] = offsets;
  if (end - start !== sizeOf(shape) * Type.BYTES_PER_ELEMENT) {
    throw notSafetensors("a tensor's shape does not fit its bytes");
  }
  return { name, Type, shape, start, end };
}

/**
 * @param {unknown} values
 * @returns {values is number[]}
 */
function areCounts(values) {
  return Array.isArray(values) && values.every((value) => Number.isSafeInteger(value) && value >= 0);
}

/** @param {number[]} shape */
function sizeOf(shape) {
  return shape.reduce((size, length) => size * length, 1);
}

/** @param {Float32Array} values */
function largestOf(values) {
  return values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
}

/** @param {string} reason */
function notSafetensors(reason) {
  return new EdgewitError(`it is not safetensors (${reason})`);
}
