// For models/tokens.py: the refusal of a tokenizer that would give other tokens here than in Python.

import { EdgewitError } from "../../protocol/errors.js";

/** @param {string} part */
export function unsupported(part) {
  return new EdgewitError(
    `The bundle's tokenizer has ${part}, which a browser cannot run as other devices do. ` +
      "Join with the Python agent, or ask the operator for a bundle such as text-small.",
  );
}
