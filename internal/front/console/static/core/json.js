// JSON without rounding: ids and counters are 64 bits wide, and a double holds 53.

const token = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*|true|false|null|[{}[\]:,]/g;
/** Marks a whole number while it passes for a string. No user's text can guess it. */
const marker = `bigint${crypto.getRandomValues(new Uint32Array(4)).join("")}:`;
const maxIndent = 40;

/**
 * Gives a bigint for each whole number that a double would round.
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const marked = text.replace(token, (word) => (/^-?\d+$/.test(word) && !Number.isSafeInteger(Number(word)) ? `"${marker}${word}"` : word));
  return JSON.parse(marked, (_, value) => (typeof value === "string" && value.startsWith(marker) ? BigInt(value.slice(marker.length)) : value));
}

/**
 * @param {unknown} value
 * @param {number} [indent]
 */
export function stringify(value, indent) {
  const marked = JSON.stringify(value, (_, part) => (typeof part === "bigint" ? marker + part : part), indent);
  return marked.replace(new RegExp(`"${marker}(-?\\d+)"`, "g"), "$1");
}

/** @param {string} text */
export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * Indents valid JSON without reading its values, so that numbers, escapes and repeated keys stay as they were written.
 * @param {string} text
 * @returns {{text: string, kind?: "key" | "string" | "literal"}[]}
 */
export function layOut(text) {
  const words = text.match(token) ?? [];
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(depth, maxIndent));
  return words.map((word, i) => {
    switch (word) {
      case "{":
      case "[":
        depth++;
        return { text: "}]".includes(words[i + 1]) ? word : word + newLine() };
      case "}":
      case "]":
        depth--;
        return { text: "{[".includes(words[i - 1]) ? word : newLine() + word };
      case ",":
        return { text: word + newLine() };
      case ":":
        return { text: ": " };
      default:
        if (!word.startsWith('"')) return { text: word, kind: "literal" };
        return { text: word, kind: words[i + 1] === ":" ? "key" : "string" };
    }
  });
}
