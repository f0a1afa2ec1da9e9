// Reading a link to join with. Its token is for the coordinator at the link's own address, and for no other.

import { EdgewitError } from "../protocol/errors.js";

/** @typedef {{ address: string, token: string }} JoinLink */

const JOIN_PATH = /\/join\/?$/;

/** A coordinator's address includes any proxy's path prefix, since several may share an origin. */
const addressOf = (/** @type {URL | Location} */ url) => url.origin + url.pathname.replace(JOIN_PATH, "");

export const OWN_ADDRESS = addressOf(location);

export const tokenIn = (/** @type {string} */ hash) => /^#token=(\w+)$/.exec(hash)?.[1] ?? "";

/**
 * A token alone is refused, because it does not say which coordinator it is for.
 * @type {(pasted: string) => JoinLink}
 */
export function parseLink(pasted) {
  const url = asUrl(pasted.trim());
  if (!url || !/^https?:$/.test(url.protocol) || !JOIN_PATH.test(url.pathname) || !tokenIn(url.hash)) {
    throw new EdgewitError(
      "That is not a link to join with. Paste the whole of it, which starts with http and ends in /join/#token=ew_…",
    );
  }
  return { address: addressOf(url), token: tokenIn(url.hash) };
}

/** @param {string} text */
function asUrl(text) {
  try {
    return new URL(text);
  } catch {
    return null;
  }
}
