// Putting, starting, stopping and deleting a worker.

import { reasonOf } from "../core/api.js";
import { parse, stringify } from "../core/json.js";
import { workerPath, workerURL } from "../core/names.js";
import { navigate } from "../core/router.js";
import { piped, pulsub } from "../core/shell.js";
import { field, onlyIf, select, textarea } from "../ui/form.js";
import { notice } from "../ui/parts.js";
import { loss, openAction } from "./action.js";
import { identifierField } from "./namespaces.js";

/** @param {unknown} spec */
const specField = (spec) => field("Spec", textarea("spec", stringify(spec, 2), { rows: 9, required: true }), "JSON with a kind, publish or consume, and that kind's keys. /pulsub/v1/openapi.json lists them.");

/** @param {HostedWorker} worker as the user saw it */
const unchanged = (worker) => ({ "If-Match": worker.status.etag });

/**
 * @param {string} name
 * @param {string} text
 * @param {Record<string, string>} conditions
 * @returns {import("./action.js").Plan}
 */
function put(name, text, conditions) {
  let spec;
  try {
    spec = parse(text);
  } catch (error) {
    throw new Error(`The spec is not JSON: ${reasonOf(error)}`, { cause: error });
  }
  return { call: { method: "PUT", path: workerPath(name), body: stringify(spec), conditions }, own: piped(stringify({ name, spec }), pulsub("workers", "apply", "-")) };
}

/**
 * @param {string[]} tenants
 * @param {string[]} taken the names of the workers that are known to exist
 */
export function createWorker(tenants, taken) {
  const topic = "persistent://public/default/orders";
  const named = (/** @type {import("../ui/form.js").Values} */ { tenant, name }) => `${tenant}/${name.trim()}`;
  openAction({
    title: "Create a worker",
    verb: "Create worker",
    fields: [
      identifierField(),
      field("Tenant", select("tenant", tenants, "public")),
      field("Start from", select("example", [["publish", "A publisher"], ["forward", "A consumer that forwards to a topic"]])),
      onlyIf("example", "publish", specField({ kind: "publish", topic })),
      onlyIf("example", "forward", specField({ kind: "consume", topic, subscription: "copy", createSubscription: true, targetTopic: `${topic}-copy` })),
    ],
    plan: (values) => {
      if (taken.includes(named(values))) throw new Error(`There is a worker named ${named(values)} already.`);
      return put(named(values), values.spec, { "If-None-Match": "*" });
    },
    done: (values) => `Created ${named(values)}`,
    next: (values) => navigate(workerURL(named(values))),
  });
}

/**
 * @param {string} name
 * @param {HostedWorker} worker
 */
export const editWorker = (name, worker) => openAction({
  title: `Edit ${name}`,
  verb: "Save and start",
  fields: specField(worker.spec),
  plan: ({ spec }) => ({ ...put(name, spec, unchanged(worker)), effect: notice("info", "The worker starts with this spec, also if it was stopped, and has your rights from then on.") }),
  done: () => `Saved ${name}`,
});

/**
 * @param {string} name
 * @param {"start" | "stop"} verb
 */
export const switchWorker = (name, verb) => openAction({
  title: `${verb === "start" ? "Start" : "Stop"} ${name}`,
  verb: verb === "start" ? "Start worker" : "Stop worker",
  plan: () => ({
    call: { method: "POST", path: `${workerPath(name)}/${verb}` },
    own: pulsub("workers", verb, name),
    effect: verb === "stop" && notice("warning", "Calls to it will be refused, and a subscription that it reads will build a backlog."),
  }),
  done: () => `${verb === "start" ? "Asked to start" : "Stopped"} ${name}`,
});

/**
 * @param {string} name
 * @param {HostedWorker} worker
 */
export const deleteWorker = (name, worker) => openAction({
  title: `Delete ${name}`,
  verb: "Delete worker",
  destroys: true,
  plan: () => ({
    call: { method: "DELETE", path: workerPath(name), conditions: unchanged(worker) },
    own: pulsub("workers", "delete", name),
    effect: loss("Its spec and counters will be lost. Its topics and subscriptions stay, and a subscription that nobody reads builds a backlog."),
  }),
  done: () => `Deleted ${name}`,
  next: () => navigate("/console/workers"),
});
