// Buttons whose meaning has just changed wait a moment, or a double click would act on something unread.

const HOLD_MS = 700;

/** @type {WeakMap<Element, number>} */
const timers = new WeakMap();

/** @param {Element} group */
export const isHeld = (group) => timers.has(group);

/** @param {Element} group */
export function hold(group) {
  clearTimeout(timers.get(group));
  timers.set(group, setTimeout(release, HOLD_MS, group));
  mark(group);
}

/** @param {Element} group */
export function release(group) {
  clearTimeout(timers.get(group));
  timers.delete(group);
  mark(group);
}

/**
 * They are never `disabled`, which would drop the keyboard's focus.
 * @param {Element} group
 */
function mark(group) {
  for (const button of group.querySelectorAll("button.primary")) button.ariaDisabled = isHeld(group) ? "true" : null;
}
