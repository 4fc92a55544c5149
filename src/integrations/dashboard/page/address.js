// The filter, the theme and the view are stored in the URL's hash, so that a reload keeps them and a link shares
// them.

const hashParam = (key) => new URLSearchParams(location.hash.slice(1)).get(key) ?? "";

/** Whether the latest history entry came from typing. Further typing replaces that entry and adds no new one. */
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
const toggle = (key, value) => navigate(key, hashParam(key) === value ? "" : value);

addEventListener("hashchange", () => (isTyped = false));

