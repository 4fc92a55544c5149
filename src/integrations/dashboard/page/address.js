// The filter, the theme and the view live in the address, so that a reload keeps them and a link shares them.

const addressed = (key) => new URLSearchParams(location.hash.slice(1)).get(key) ?? "";

/** Whether the latest entry in the browser's history was typed. Typing on changes it, and adds no other. */
let isTyped = false;

function navigate(key, value, typed = false) {
  const address = new URLSearchParams(location.hash.slice(1));
  if (value) address.set(key, value);
  else address.delete(key);
  history[typed && isTyped ? "replaceState" : "pushState"](null, "", `#${address}`);
  dispatchEvent(new Event("hashchange"));
  isTyped = typed;
}

/** Sets a value, or removes it if it is set already. */
const toggle = (key, value) => navigate(key, addressed(key) === value ? "" : value);

addEventListener("hashchange", () => (isTyped = false));

