// Parses the filter. A bare word matches part of any field. `name:users` or `name:"a b"` matches a whole field
// exactly.

const TERM = /(name|group|pool|state):(?:"((?:[^"\\]|\\.)*)"|(\S+))|\S+/gs;

/** Returns the filter term that matches exactly this value. */
function exactly(field, value) {
  return /^[^\s"]+$/.test(value) ? `${field}:${value}` : `${field}:"${value.replace(/["\\]/g, "\\$&")}"`;
}

/** Returns a function that tests whether an object's fields match every term. */
function parseFilter(text) {
  const terms = [...text.matchAll(TERM)].map(([word, field, quoted, bare]) => {
    const [value, part] = [bare ?? quoted?.replace(/\\(.)/gs, "$1"), word.toLowerCase()];
    if (field) return (fields) => fields[field] === value;
    return (fields) => Object.values(fields).some((text) => text?.toLowerCase().includes(part));
  });
  return (fields) => terms.every((term) => term(fields));
}

