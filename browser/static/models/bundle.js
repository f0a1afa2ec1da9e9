// Follows models/bundle.py: the manifest that vouches for a bundle's files.

import { EdgewitError } from "../protocol/errors.js";
import { sha256 } from "../runtime/@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "../runtime/@noble/hashes/utils.js";

/**
 * @typedef {{ text: string, pooled: boolean }} Prompt
 * @typedef {{ sha256: string, bytes: number }} FileInfo
 * @typedef {object} Manifest
 * @property {number} format
 * @property {string} name
 * @property {number} layers
 * @property {"mean" | "cls" | "edit"} pooling
 * @property {number[]} [pooled_layers] From format 3 on, which also reads whole texts.
 * @property {"int8" | "fp32"} precision
 * @property {"none" | "tweet"} cleaning
 * @property {number} max_length
 * @property {number} width
 * @property {Record<string, FileInfo>} files
 * @property {Prompt | null} prompt
 * @property {string} featureId A hash of everything that decides a text's features.
 * @typedef {(value: any) => boolean} Check
 */

const FORMAT = 3;

export const GRAPH = "encoder.onnx";
export const TOKENIZER = "tokenizer.json";
export const SCALING = "scaling.safetensors";

export const MAX_MANIFEST_BYTES = 64 * 1024;
const MAX_FILE_BYTES = { [GRAPH]: 2 ** 31 - 1, [TOKENIZER]: 2 ** 27, [SCALING]: 2 ** 20 };
const MAX_PROMPT_CHARS = 1000;

const REMEDY = "Ask the operator to export the bundle again.";

/** @type {(least: number, most: number) => Check} */
const whole = (least, most) => (value) => Number.isInteger(value) && least <= value && value <= most;
/** @type {(...values: unknown[]) => Check} */
const oneOf = (...values) => (value) => values.includes(value);
/** @type {(pattern: RegExp, most: number) => Check} */
const like = (pattern, most) => (value) =>
  typeof value === "string" && pattern.test(value) && [...value].length <= most;
/** @type {Check} */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

const FIELDS = {
  format: whole(1, FORMAT),
  name: like(/^[\p{L}\p{N}_.-]+(\/[\p{L}\p{N}_.-]+)?$/u, 200),
  layers: whole(0, 128),
  pooling: oneOf("mean", "cls", "edit"),
  pooled_layers: (/** @type {unknown} */ value) => value === undefined || (Array.isArray(value) && value.length > 0),
  precision: oneOf("int8", "fp32"),
  cleaning: oneOf("none", "tweet"),
  max_length: whole(8, 8192),
  width: whole(1, 32768),
  files: isObject,
  prompt: (/** @type {unknown} */ value) => value === undefined || isObject(value),
};
const PROMPT_FIELDS = { text: like(/^\P{Cs}+$/u, MAX_PROMPT_CHARS), pooled: oneOf(true, false) };

/**
 * Read a manifest that may have come from anywhere.
 * @param {Uint8Array} bytes
 * @returns {Manifest}
 */
export function parseManifest(bytes) {
  if (bytes.length > MAX_MANIFEST_BYTES) throw invalid(`it is over ${MAX_MANIFEST_BYTES.toLocaleString("en")} bytes`);
  let found;
  try {
    found = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw invalid("it is not JSON");
  }
  // The version comes first, because a newer format may have changed any other field.
  if (Number.isInteger(found?.format) && found.format > FORMAT) {
    throw new EdgewitError(
      `The bundle has format ${found.format}, and this page reads up to ${FORMAT}. Reload it to get the newest.`,
    );
  }
  const manifest = checked({ cleaning: "none", ...found }, FIELDS, "");
  if ((manifest.format < 3) !== (manifest.pooled_layers === undefined)) {
    throw invalid("format 3 must have pooled_layers, and no earlier one may");
  }
  if (manifest.format < 3 && (manifest.format === 1) !== (manifest.prompt === undefined)) {
    throw invalid("format 2 must have a prompt, and format 1 none");
  }
  manifest.prompt = manifest.prompt ? checked({ pooled: true, ...manifest.prompt }, PROMPT_FIELDS, "prompt.") : null;
  checked(manifest.files, { [GRAPH]: isObject, [TOKENIZER]: isObject, [SCALING]: isObject }, "files.");
  for (const [name, limit] of Object.entries(MAX_FILE_BYTES)) {
    checked(manifest.files[name], { sha256: like(/^[0-9a-f]{64}$/, 64), bytes: whole(1, limit) }, `${name}'s `);
  }
  return { ...manifest, featureId: featureIdOf(manifest) };
}

/** @param {Omit<Manifest, "featureId">} manifest */
function featureIdOf({ format, files, cleaning, pooling, max_length, prompt }) {
  const hashes = [GRAPH, TOKENIZER, SCALING].map((name) => files[name].sha256);
  const parts = [format, ...hashes, cleaning, pooling, max_length, ...(prompt ? [prompt.text, prompt.pooled] : [])];
  return bytesToHex(sha256(utf8ToBytes(JSON.stringify(parts))));
}

/**
 * @param {any} record
 * @param {Record<string, Check>} fields
 * @param {string} place
 */
function checked(record, fields, place) {
  const wrong = Object.keys(fields).find((name) => !fields[name](record[name]));
  if (wrong) throw invalid(`${place}${wrong} is missing or out of range`);
  const unknown = Object.keys(record).find((name) => !Object.hasOwn(fields, name));
  if (unknown !== undefined) throw invalid(`${place}${unknown.slice(0, 40)} is an unknown field`);
  return record;
}

/** @param {string} cause */
function invalid(cause) {
  return new EdgewitError(`The bundle's manifest is not valid (${cause}). ${REMEDY}`);
}
