// The commands that do what the console does.

import { token } from "./api.js";

/**
 * A word for bash or zsh. Control and invisible characters are spelt out, since a terminal would act on them when pasted.
 * @param {string} word
 */
export function quote(word) {
  if (/^[\w/:.,%+-][\w/:.,%+=-]*$/.test(word)) return word;
  if (!/\p{C}/u.test(word)) return `'${word.replaceAll("'", `'\\''`)}'`;
  const inHex = (/** @type {string} */ character) => [...new TextEncoder().encode(character)].map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
  return `$'${word.replace(/[\p{C}'\\!]/gu, inHex)}'`;
}

/** @param {(string | false | null | undefined)[]} parts */
const lines = (parts) => parts.filter(Boolean).join(" \\\n  ");
/** @param {(string | false)[]} words */
const quoted = (words) => words.flatMap((word) => (word === false ? [] : quote(word))).join(" ");

/**
 * The token is never shown: commands take it from the variable that pulsub's own read.
 * @param {import("./api.js").Call} call
 */
export function curl({ method, path, body, conditions = {} }) {
  return lines([
    `curl -X ${method} ${quote(location.origin + path)}`,
    token.get() && '-H "Authorization: Bearer $PULSUB_TOKEN"',
    ...Object.entries(conditions).map(([name, value]) => `-H ${quote(`${name}: ${value}`)}`),
    body !== undefined && `-H 'Content-Type: application/json' -d ${quote(body)}`,
  ]);
}

/** @param {(string | false)[]} words */
export function pulsarAdmin(...words) {
  return lines([
    `pulsar-admin --admin-url ${quote(location.origin)}`,
    token.get() && '--auth-plugin org.apache.pulsar.client.impl.auth.AuthenticationToken --auth-params "token:$PULSUB_TOKEN"',
    quoted(words),
  ]);
}

/** @param {(string | false)[]} words */
export const pulsub = (...words) => `pulsub ${quoted([...words, "--url", location.origin])}`;

/**
 * @param {string} line
 * @param {string} command
 */
export const piped = (line, command) => `printf '%s\\n' ${quote(line)} |\n  ${command}`;
