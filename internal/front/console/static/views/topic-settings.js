// A topic's policies and properties, and the Google resources behind it.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { stringify } from "../core/json.js";
import { topicPath } from "../core/names.js";
import { loadStats } from "../core/stats.js";
import { live } from "../ui/live.js";
import { badge, card, copyButton, emptyState, facts, mono, muted, twoLines } from "../ui/parts.js";
import { pagedTable, table } from "../ui/table.js";

const seldom = 15_000;

/** @param {unknown} value */
function policyValue(value) {
  if (typeof value !== "object" || value == null || Array.isArray(value)) return mono(stringify(value));
  return Object.entries(value).map(([name, part]) => h("div", { class: "mono" }, muted(`${name}: `), stringify(part)));
}

/** @param {[AppliedPolicy[], Record<string, string> | null]} data */
function settings([applied, properties]) {
  const pairs = Object.entries(properties ?? {});
  return [
    card("Policies", applied.length === 0 ? emptyState("No policy is set", "The server's defaults hold. Set policies with pulsar-admin, Terraform or curl.") : table([
      { label: "Policy", kind: "name", cell: (policy) =>
        twoLines([policy.name, policy.storedOnly && badge("no effect", "warning")], [`Set on the ${policy.setOn}`, policy.storedOnly && ` · ${policy.storedOnly}`]) },
      { label: "Value", kind: "name", cell: (policy) => policyValue(policy.value) },
    ], applied, (policy) => policy.name)),
    card("Properties", pairs.length ? facts(pairs) : emptyState("No properties")),
  ];
}

/** @type {import("./topic.js").Tab} */
export function policies(signal, { topic }) {
  return live(signal, (loading) => Promise.all([get("/pulsub/v1/policies", { topic: topic.name }, loading), get(`${topicPath(topic)}/properties`, {}, loading)]), settings, seldom);
}

/**
 * Lite has one topic, and one subscription for each of Pulsar's, whatever the partitions.
 * @param {TopicSummary} topic
 * @param {Resources} found
 */
function resourceRows(topic, found) {
  const isShared = topic.kind === "lite" || topic.partitions === 0;
  const rows = (isShared ? found.partitions.slice(0, 1) : found.partitions).flatMap((partition) => {
    const place = isShared ? "" : `Partition ${partition.index}`;
    return [
      { role: "Topic", place, name: partition.topic },
      ...Object.entries(partition.subscriptions).map(([subscription, name]) => ({ role: `Subscription ${subscription}`, place, name })),
    ];
  });
  if (found.reader) rows.push({ role: "pulsub's own reader", place: "", name: found.reader });
  if (found.ingest) rows.push({ role: "Ingest topic", place: "", name: found.ingest.topic }, { role: "Ingest subscription", place: "", name: found.ingest.subscription });
  return rows;
}

/** @type {import("./topic.js").Tab} */
export function resources(signal, subject) {
  /** @type {(loading: AbortSignal) => Promise<[Resources, TopicStats | null]>} */
  const load = (loading) => Promise.all([get("/pulsub/v1/resources", { topic: subject.topic.name }, loading), loadStats(subject.topic, { signal: loading }).catch(() => null)]);
  return live(signal, load, ([found, stats]) => card("Google resources", pagedTable([
    { label: "Holds", kind: "name", cell: (row) => twoLines([row.role, stats?.missingResources?.includes(row.name) && badge("missing", "critical")], row.place) },
    { label: "Name at Google", kind: "name", cell: (row) => h("span", { class: "with-button" }, mono(row.name), copyButton("Copy the name", row.name)) },
  ], resourceRows(subject.topic, found), (row) => row.name), found.adopted && badge("adopted", "info")), seldom);
}
