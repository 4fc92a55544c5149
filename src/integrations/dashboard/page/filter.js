// The filter's terms. A word matches part of any field, and `name:users` or `name:"a b"` the whole of one.

const TERM = /(name|group|pool|state):(?:"((?:[^"\\]|\\.)*)"|(\S+))|\S+/gs;

/** The term that picks exactly this value. */
function exactly(field, value) {
  return /^[^\s"]+$/.test(value) ? `${field}:${value}` : `${field}:"${value.replace(/["\\]/g, "\\$&")}"`;
}

/** A test of whether an object's fields match every term. */
function parseFilter(text) {
  const terms = [...text.matchAll(TERM)].map(([word, field, quoted, bare]) => {
    const [value, part] = [bare ?? quoted?.replace(/\\(.)/gs, "$1"), word.toLowerCase()];
    if (field) return (fields) => fields[field] === value;
    return (fields) => Object.values(fields).some((text) => text?.toLowerCase().includes(part));
  });
  return (fields) => terms.every((term) => term(fields));
}

