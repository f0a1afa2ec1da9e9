// For the type checker alone: the files that the coordinator serves under runtime/ are these packages'.

declare module "*/runtime/@huggingface/tokenizers/dist/tokenizers.min.mjs" { export * from "@huggingface/tokenizers"; }
declare module "*/runtime/@noble/ciphers/chacha.js" { export * from "@noble/ciphers/chacha.js"; }
declare module "*/runtime/@noble/curves/ed25519.js" { export * from "@noble/curves/ed25519.js"; }
declare module "*/runtime/@noble/hashes/blake2.js" { export * from "@noble/hashes/blake2.js"; }
declare module "*/runtime/@noble/hashes/hkdf.js" { export * from "@noble/hashes/hkdf.js"; }
declare module "*/runtime/@noble/hashes/sha2.js" { export * from "@noble/hashes/sha2.js"; }
declare module "*/runtime/@noble/hashes/utils.js" { export * from "@noble/hashes/utils.js"; }
declare module "*/runtime/idb/build/index.js" { export * from "idb"; }
declare module "*/runtime/jschardet/dist/jschardet.esm.min.js" { export * from "jschardet"; }
declare module "*/runtime/onnxruntime-web/dist/ort.wasm.bundle.min.mjs" { export * from "onnxruntime-web/wasm"; }

// Its own types would bring Node's globals into every page.
declare module "*/runtime/csv-parse/dist/esm/sync.js" {
  export function parse(text: string, options: object): any[];
  export class CsvError extends Error { code: string; [detail: string]: any; }
}
