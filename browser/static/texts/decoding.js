// Follows texts/reading/decoding.py: from a file's bytes to its characters.

import { EdgewitError } from "../protocol/errors.js";
import { detectAll } from "../runtime/jschardet/dist/jschardet.esm.min.js";
import { quoted } from "./text.js";

const ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "ascii", "cp932", "gb18030", "big5", "euc-kr"]
  .concat([0, 1, 2, 3, 4, 5, 6, 7].map((digit) => `cp125${digit}`));
/** Where the detector's name is not one of TextDecoder's. */
const NAMES = new Map([["UTF-8-SIG", "utf-8"], ["CP932", "shift_jis"], ["ascii", "utf-8"], ["utf-16-le", "utf-16le"], ["utf-16-be", "utf-16be"]]);

/**
 * The text, and a warning if its encoding was guessed.
 * @type {(bytes: Uint8Array, remedy: string) => [string, string[]]}
 */
export function decode(bytes, remedy) {
  // A few Western accents fit several code pages about equally, and Windows-1252 is by far the commonest.
  const odds = (/** @type {{ encoding: string | null, confidence: number }} */ each) => each.confidence + (each.encoding?.endsWith("1252") ? 0.01 : 0);
  const [{ encoding }] = detectAll(bytes, { minimumThreshold: 0, detectEncodings: ENCODINGS }).sort((one, other) => odds(other) - odds(one));
  const name = bytes[0] === 0xfe && bytes[1] === 0xff ? "utf-16be" : (NAMES.get(encoding ?? "") ?? encoding ?? "utf-8");
  try {
    const text = new TextDecoder(name, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) {
      const guessed = `It is not UTF-8, so its encoding was guessed as ${name}, which gives ${quoted(/.{0,15}[^\0-\x7f].*/.exec(text)?.[0] ?? "")}.`;
      return [text, /^utf/i.test(name) ? [] : [`${guessed} If that is wrong, erase them, and save it as CSV UTF-8.`]];
    }
  } catch {
    // It is refused below.
  }
  throw new EdgewitError(`It is not text in an encoding that this page knows, and may be a workbook. ${remedy}`);
}
