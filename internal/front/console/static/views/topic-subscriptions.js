import { clearBacklog, createSubscription, deleteSubscription, resetCursor, skipMessages } from "../actions/subscriptions.js";
import { ApiError, get } from "../core/api.js";
import { age, count, rate } from "../core/format.js";
import { backlogOf, isDirect, loadStats } from "../core/stats.js";
import { backlog, figure, unknown } from "../ui/figures.js";
import { live } from "../ui/live.js";
import { badge, button, buttons, card, emptyState, muted, notice, twoLines } from "../ui/parts.js";
import { pagedTable } from "../ui/table.js";

/** @typedef {SubscriptionStats & {name: string}} Row */

/** @param {Row} row */
function oldestOf(row) {
  if (isDirect(row)) return unknown();
  if (row.msgBacklog === 0) return muted("–");
  return figure(row.earliestMsgPublishTimeInBacklog > 0 ? row.earliestMsgPublishTimeInBacklog : null, age);
}

/**
 * @param {TopicSummary} topic
 * @param {string} name
 * @param {import("../core/stats.js").Stats | null} stats
 */
function actions(topic, name, stats) {
  const small = { kind: "small" };
  return buttons(
    button("Reset", () => resetCursor(topic, name), small),
    stats != null && !isDirect(stats.subscriptions[name]) && button("Skip", () => skipMessages(topic, name), small),
    button("Clear", () => clearBacklog(topic, name, stats), small),
    button("Delete", () => deleteSubscription(topic, name, stats), { kind: "small danger" }));
}

/**
 * One outdated sample fails a topic's statistics, and the remedy may be to delete that subscription.
 * @param {TopicSummary} topic
 * @param {string} reason
 * @param {Rights} rights
 */
const listWithoutFigures = (topic, reason, rights) => [notice("critical", reason), pagedTable([
  { label: "Subscription", kind: "name", cell: (name) => name },
  { label: "Backlog", kind: "number", cell: unknown },
  { label: "Actions", kind: "actions", cell: (name) => actions(topic, name, null) },
], rights.subscriptions, (name) => name)];

/**
 * @param {TopicSummary} topic
 * @param {import("../core/stats.js").Stats} stats
 * @param {Rights} rights
 */
function list(topic, stats, rights) {
  const rows = Object.entries(stats.subscriptions).map(([name, subscription]) => ({ ...subscription, name }));
  if (!rows.length) return emptyState("No subscriptions", "A subscription keeps each message until a consumer has acknowledged it.");
  return pagedTable([
    { label: "Subscription", kind: "name", cell: (row) => twoLines([row.name, isDirect(row) && badge("direct", "info"), !row.isDurable && badge("non-durable")],
      isDirect(row) ? "Read by Google's clients" : row.consumers.length > 0 && row.type) },
    { label: "Backlog", kind: "number", cell: (row) => backlog(backlogOf([row], stats)) },
    { label: "Oldest", kind: "number", cell: oldestOf },
    { label: "Out", kind: "number", minor: true, cell: (row) => figure(isDirect(row) ? null : row.msgRateOut, rate) },
    { label: "In flight", kind: "number", minor: true, cell: (row) => figure(isDirect(row) ? null : row.unackedMessages, count) },
    { label: "Consumers", kind: "number", minor: true, cell: (row) => figure(isDirect(row) ? null : new Set(row.consumers.map((one) => [one.consumerName, one.address].join())).size, count) },
    { label: "Actions", kind: "actions", cell: (row) => rights.subscriptions.includes(row.name) && actions(topic, row.name, stats) },
  ], rows, (row) => row.name);
}

/** @type {import("./topic.js").Tab} */
export function subscriptions(signal, subject) {
  const orOutage = (/** @type {unknown} */ error) => (error instanceof ApiError && error.status === 503 ? error : Promise.reject(error));
  const load = (/** @type {AbortSignal} */ loading) =>
    Promise.all([loadStats(subject.topic, { signal: loading }).catch(orOutage), get("/pulsub/v1/rights", { topic: subject.topic.name }, loading)]);
  return live(signal, load, ([stats, rights]) => card("Subscriptions",
    stats instanceof ApiError ? listWithoutFigures(subject.topic, stats.message, rights) : list(subject.topic, stats, rights),
    rights.consume && button("New subscription", () => createSubscription(subject.topic), { kind: "small", symbol: "plus" })));
}
