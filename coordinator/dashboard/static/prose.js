// The coordinator's sentences, which mark commands with backticks as they would for a terminal.

import { html } from "./vendor/htm-preact.js";

const COMMAND = /`((?:edgewit |--)[^`]+|[\w.-]+)`/;

/** @param {string | null | undefined} text */
export const prose = (text) =>
  text ? text.split(COMMAND).map((part, place) => (place % 2 ? html`<code>${part}</code>` : part)) : null;
