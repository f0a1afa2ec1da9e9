// Leading the owner to another coordinator's page. A browser keeps a store for each address, so examples go as a file.

import { acting, device, element, part, plural } from "./dom.js";
import { exportExamples } from "./examples.js";

/** @param {import("./links.js").JoinLink} link */
export async function leadElsewhere({ address, token }) {
  const { examples, toRate } = await device.call("status");
  const href = `${address}/join/#token=${token}`;
  const open = element("a", { href, target: "_blank", rel: "noreferrer", translate: false }, `Open ${address}`);
  const onclick = acting(exportExamples);
  const save = element("button", { type: "button", onclick }, `Export ${plural(examples, "example")}`);
  const leftOut = toRate ? ` The file leaves out the ${plural(toRate, "text")} that you have yet to rate.` : "";
  const opening = element("p", {}, open, " and join there.");
  const steps = () => [
    element("li", {}, save, leftOut),
    element("li", {}, opening),
    element("li", {}, "There, under Examples, choose Import a file."),
  ];
  const why = "That link is for another coordinator, so nothing was sent.";
  part("elsewhere").replaceChildren(
    element("p", {}, examples ? `${why} Your examples stay at this address. To bring them along:` : why),
    examples ? element("ol", { className: "stack" }, ...steps()) : opening,
  );
  part("elsewhere").scrollIntoView({ block: "nearest" });
}
