// For models/tokens.py: the refusal of a tokenizer that would give other tokens here than in Python.

import { EdgewitError } from "../../protocol/errors.js";

export class UnsupportedError extends EdgewitError {
  /** @param {string} part */
  constructor(part) {
    super(
      `The bundle's tokenizer has ${part}, which this browser cannot run as other devices do. ` +
        "Join with the Python agent, or ask the operator for a bundle such as text-small.",
    );
  }
}
