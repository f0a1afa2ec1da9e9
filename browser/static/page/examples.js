// Adding, listing, exporting and erasing the owner's examples.

import { inRows } from "../tags.js";
import { NO_TAGS } from "../texts/text.js";
import { acting, confirmed, device, element, part, plural, showProblem } from "./dom.js";
import { clearRating, startRating } from "./rating.js";

const PAGE = 50;
const form = /** @type {HTMLFormElement} */ (document.getElementById("adding"));
let [most, shownFor, isMultiLabel] = [PAGE, -1, false];

form.onsubmit = acting(async () => {
  await add(device.call("addPasted", form.pasted.value));
  form.reset();
});

part("import").onclick = () => part("file").click();
part("file").onchange = acting(async () => {
  const [file] = part("file").files ?? [];
  part("file").value = ""; // so that the same file can be chosen again
  if (file) await add(device.call("addFile", file));
});

part("search").oninput = () => list(PAGE);
part("more").onclick = () => list(most + PAGE);

part("export").onclick = acting(exportExamples);

export async function exportExamples() {
  const bytes = /** @type {Uint8Array<ArrayBuffer>} */ (await device.call("exported"));
  const link = element("a", {
    href: URL.createObjectURL(new Blob([bytes], { type: "text/csv" })),
    download: "examples.csv",
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

part("erase").onclick = acting(async () => {
  const body =
    "Your texts and your personal model go from this browser for good. What the shared model has learned stays in it.";
  if (await confirmed("Erase all your examples?", body, "Erase them")) await erase(null);
});

/** @param {import("./dom.js").Status} status */
export function showExamples({ examples, toRate, ofOtherRuns, revision, multiLabel }) {
  isMultiLabel = multiLabel;
  const notes = [toRate && `${toRate} to rate`, ofOtherRuns && `${ofOtherRuns} with another run's labels`];
  part("count").textContent = [plural(examples, "example"), ...notes].filter(Boolean).join(", ");
  part("export").disabled = part("erase").disabled = !examples && !toRate;
  if (revision !== shownFor) list(most);
  shownFor = revision;
}

/** @param {Promise<{ added: number, toRate: number, changed: number, known: number, warnings: string[] }>} adding */
async function add(adding) {
  part("added").textContent = "Adding…";
  const { added, toRate, changed, known, warnings } = await adding.finally(() => (part("added").textContent = ""));
  part("added").textContent = [
    (added || !toRate) && `Added ${plural(added, "example")}.`,
    toRate && `Added ${plural(toRate, "text")} for you to rate.`,
    changed && `${changed.toLocaleString("en")} changed their label.`,
    known && `Skipped ${known.toLocaleString("en")} that you already have, or that repeats of their text outvoted.`,
    ...warnings,
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {string | null} text */
async function erase(text) {
  clearRating();
  part("added").textContent = "";
  await device.call("erase", text);
}

/** @param {number} wanted */
async function list(wanted) {
  most = wanted;
  const { total, found } = (await device.call("list", part("search").value, most).catch(showProblem)) ?? {
    total: 0,
    found: [],
  };
  part("more").hidden = total <= found.length;
  part("list").replaceChildren(...inRows(found, isMultiLabel).map(row));
}

/** @param {string} label */
const badge = (label) => element("span", { className: label ? "badge accent" : "badge" }, label === NO_TAGS ? "no tags" : label || "not rated");

/** @param {{ text: string, label: string }[]} ofText */
function row(ofText) {
  const [{ text, label }] = ofText;
  const remove = acting(async () => (await confirmed("Erase this text?", text, "Erase it")) && erase(text));
  return element(
    "li",
    {},
    element(
      "div",
      {},
      element("p", { dir: "auto" }, text),
      element("span", { className: "row" }, ...ofText.map((each) => badge(each.label))),
    ),
    element(
      "button",
      { type: "button", className: "quiet", onclick: () => startRating(text, true) },
      label ? "Change" : "Rate",
    ),
    element("button", { type: "button", className: "quiet", onclick: remove }, "Erase"),
  );
}
