// Choosing all of a text's tags, on a device where a text may have any number. Both owners' pages use it.

/** Up to this many tags are all shown. Of more, the ticked and the likeliest are, and the rest are in a menu. */
const MOST_SHOWN = 12;
const LIKELY = 6;

/** @param {string | string[]} label One label, or a list of tags. */
export const inWords = (label) => (typeof label === "string" ? label : label.join(", ") || "no tags");

/**
 * Examples by the row that lists them, where a text's tags share one.
 * @type {<Example extends { text: string }>(examples: Example[], isMultiLabel: boolean) => Example[][]}
 */
export function inRows(examples, isMultiLabel) {
  const rows = new Map();
  for (const each of examples) {
    const key = isMultiLabel ? each.text : each;
    rows.set(key, [...(rows.get(key) ?? []), each]);
  }
  return [...rows.values()];
}

/** @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, properties: object) => HTMLElementTagNameMap[Tag]} */
const made = (tag, properties) => Object.assign(document.createElement(tag), properties);

export class TagPicker {
  node = made("div", { className: "row tags" });
  /** @type {Set<string>} */
  #ticked = new Set();
  /** @type {string[]} */
  #likely = [];
  #isTouched = false;
  #labels;

  /**
   * @param {string[]} labels
   * @param {TagPicker | null} [earlier] The one that it replaces, whose ticks stay.
   */
  constructor(labels, earlier) {
    this.#labels = labels;
    if (earlier) {
      [this.#ticked, this.#isTouched] = [earlier.#ticked, earlier.#isTouched];
      this.#likely = [...earlier.#likely, ...labels.filter((label) => !earlier.#labels.includes(label))];
    }
    this.#draw();
  }

  get value() {
    return this.#labels.filter((label) => this.#ticked.has(label));
  }

  /** For another text. */
  reset() {
    this.#isTouched = false;
    this.suggest([]);
  }

  /**
   * What the owner has ticked for this text stays.
   * @param {string[]} tags
   * @param {Record<string, number>} [scores]
   */
  suggest(tags, scores) {
    if (this.#isTouched) return;
    const likeliest = scores ? [...this.#labels].sort((one, other) => scores[other] - scores[one]).slice(0, LIKELY) : [];
    [this.#ticked, this.#likely] = [new Set(tags), [...tags, ...likeliest]];
    this.#draw();
  }

  #draw() {
    const shown = this.#labels.length <= MOST_SHOWN ? this.#labels : [...new Set(this.#likely)].filter((each) => this.#labels.includes(each));
    const others = this.#labels.filter((label) => !shown.includes(label));
    const menu = made("select", { ariaLabel: "Add a tag" });
    menu.append(new Option("Add a tag…", ""), ...others.map((label) => new Option(label, label)));
    menu.onchange = () => {
      this.#likely.push(menu.value);
      this.#tick(menu.value, true);
      this.#draw();
      this.node.querySelector("select")?.focus();
    };
    this.node.replaceChildren(...shown.map((label) => this.#box(label)), ...(others.length ? [menu] : []));
  }

  /** @param {string} label */
  #box(label) {
    const [chip, name] = [made("label", { className: "tag" }), made("bdi", { textContent: label })];
    const box = made("input", { type: "checkbox", checked: this.#ticked.has(label), onchange: () => this.#tick(label, box.checked) });
    chip.append(box, name);
    return chip;
  }

  /** @type {(label: string, isTicked: boolean) => void} */
  #tick(label, isTicked) {
    this.#isTouched = true;
    this.#ticked[isTicked ? "add" : "delete"](label);
  }
}
