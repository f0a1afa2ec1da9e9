// Guards for what a live page does to the mouse and the keyboard: its buttons change, and vanish.

const SETTLE_MS = 800;

/** A double click's second half would land on whatever the first has put there, such as a dialog's button. */
export function ignoreDoubleClicks() {
  addEventListener(
    "click",
    (event) => {
      if (event.detail > 1 && event.target instanceof Element && event.target.closest("dialog button")) {
        event.preventDefault();
        event.stopPropagation();
      }
    },
    { capture: true },
  );
}

/**
 * For a button that turns into its opposite. Of presses that come close together, only the first acts.
 * @returns {(act: () => unknown) => unknown}
 */
export function debouncer() {
  let pressedAt = -Infinity;
  return (act) => {
    if (performance.now() < pressedAt + SETTLE_MS) return undefined;
    pressedAt = performance.now();
    return act();
  };
}

/** When the focused element is taken off the page, the keyboard goes on from the content, not from the top. */
export function keepFocus() {
  /** @type {Element | null} */
  let focused = null;
  addEventListener("focusin", () => {
    focused = document.activeElement;
  });
  new MutationObserver(() => {
    if (focused && !focused.isConnected && document.activeElement === document.body) {
      focused = null;
      document.querySelector("main")?.focus({ preventScroll: true });
    }
  }).observe(document.body, { childList: true, subtree: true });
}
