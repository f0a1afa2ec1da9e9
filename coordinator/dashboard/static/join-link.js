// The link that a phone or any browser joins by.

import { html } from "./vendor/htm-preact.js";

/** @param {{ link: string, qr: string }} props */
export const JoinLink = ({ link, qr }) => html`
  <div class="join-link">
    <img src=${qr} alt="The link as a QR code" width="180" height="180" />
    <p>Or scan this with a phone, which needs nothing installed: <a href=${link} target="_blank" rel="noreferrer">${link}</a></p>
  </div>`;
