// Reading a topic's messages. None of this consumes any.

import { get } from "./api.js";

/** @typedef {import("./api.js").Query} Query */

const route = "/pulsub/v1/messages";
const pageSize = 50;
/** A search is made of short requests, so that it can show its progress. */
const stepSeconds = 2;
/** A search stops at the first of these, and can be told to go on. */
const maxMilliseconds = 30_000;
const maxScanned = 1_000_000;

const maxFollowed = 200;
/** A filter may find a rare message, so following with one gives up only this far behind. */
const maxUnsearched = 100_000;
const followPause = 400;
const maxPayloadBytes = 10 << 20;

/** @param {Query} query */
const isFiltered = (query) => Boolean(query.text || query.key || query.property);

/**
 * Fills one page, from the place that origin names: from, before or after.
 * @param {Query} query the topic and the filters
 * @param {Query} origin
 * @param {AbortSignal} signal
 * @param {(soFar: MessagePage) => void} onProgress
 */
export async function search(query, origin, signal, onProgress) {
  const isBackward = Boolean(origin.before) || origin.from === "latest";
  const began = Date.now();
  /** @type {(place: Query, max: number) => Promise<MessagePage>} */
  const step = (place, max) => get(route, { ...query, ...place, max, timeout: stepSeconds }, signal);
  let page = await step(origin, pageSize);
  const isWanting = () => page.remaining > 0 && page.messages.length < (isFiltered(query) ? pageSize : 1);
  while (isWanting() && page.scanned < maxScanned && Date.now() - began < maxMilliseconds) {
    onProgress(page);
    const more = await step(isBackward ? { before: page.before } : { after: page.after }, pageSize - page.messages.length);
    page = {
      ...(isBackward
        ? { ...more, after: page.after, hasAfter: page.hasAfter, messages: [...more.messages, ...page.messages] }
        : { ...more, before: page.before, hasBefore: page.hasBefore, messages: [...page.messages, ...more.messages] }),
      scanned: page.scanned + more.scanned,
      scannedBytes: page.scannedBytes + more.scannedBytes,
    };
  }
  return page;
}

/**
 * Gives the latest messages each time that more have come, until the signal ends. Rather than fall behind a topic that
 * is quicker than a person can read, it jumps to the end.
 * @param {Query} query
 * @param {AbortSignal} signal
 * @param {(latest: FoundMessage[], hasJumped: boolean) => void} onMessages
 */
export async function follow(query, signal, onMessages) {
  /** @type {(place: Query) => Promise<MessagePage>} */
  const step = (place) => get(route, { ...query, max: pageSize, timeout: stepSeconds, ...place }, signal);
  let page = await step({ from: "latest" });
  let latest = page.messages;
  let hasJumped = false;
  for (;;) {
    onMessages(latest, hasJumped);
    await new Promise((resolve) => setTimeout(resolve, followPause));
    page = await step({ after: page.after, wait: 20, max: maxFollowed });
    latest = [...latest, ...page.messages];
    if (page.remaining > (isFiltered(query) ? maxUnsearched : maxFollowed)) {
      [page, hasJumped] = [await step({ from: "latest" }), true];
      const again = new Set(page.messages.map((message) => message.messageId));
      latest = [...(isFiltered(query) ? latest.filter((message) => !again.has(message.messageId)) : []), ...page.messages];
    }
    latest = latest.slice(-maxFollowed);
  }
}

/**
 * One message with all of its payload.
 * @param {string} topic
 * @param {string} id
 * @param {AbortSignal} [signal]
 */
export async function fetchMessage(topic, id, signal) {
  /** @type {MessagePage} */
  const { messages: [found] } = await get(route, { topic, from: id, max: 1, payloadBytes: maxPayloadBytes }, signal);
  if (found?.messageId !== id) throw new Error(`The topic does not hold the message ${id}: it may have expired.`);
  return found;
}
