// Creating and deleting tenants and namespaces.

import { get, withQuery } from "../core/api.js";
import { stringify } from "../core/json.js";
import { namespacePath, segment } from "../core/names.js";
import { navigate } from "../core/router.js";
import { pulsarAdmin } from "../core/shell.js";
import { field, input, select } from "../ui/form.js";
import { loss, openAction, prepareAction } from "./action.js";

export const identifierField = () => field("Name", input("name", { required: true, pattern: "\\s*[\\w=:.][\\w=:.\\-]*\\s*", title: "A name has only letters, digits and - = : . _ and does not begin with -" }));

/** @param {string} text */
const list = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);
/** @param {string} tenant */
const tenantPath = (tenant) => `/admin/v2/tenants/${segment(tenant)}`;
/** @param {import("../core/api.js").Query} query */
const showTopics = (query) => navigate(withQuery("/console/topics", query));

export const createTenant = () => prepareAction(async () => {
  /** @type {string[]} */
  const clusters = await get("/admin/v2/clusters");
  return {
    title: "Create a tenant",
    verb: "Create tenant",
    fields: [
      identifierField(),
      field("Cluster", select("cluster", clusters), "Where its topics live."),
      field("Admin roles", input("roles"), "Optional, with commas between them. They may do everything inside the tenant."),
    ],
    plan: ({ name, cluster, roles }) => ({
      call: { method: "PUT", path: tenantPath(name.trim()), body: stringify({ allowedClusters: [cluster], adminRoles: list(roles) }) },
      admin: pulsarAdmin("tenants", "create", name.trim(), `--allowed-clusters=${cluster}`, list(roles).length > 0 && `--admin-roles=${list(roles).join()}`),
    }),
    done: ({ name }) => `Created the tenant ${name}`,
    next: ({ name }) => showTopics({ tenant: name.trim() }),
  };
});

/** @param {string} tenant */
export const createNamespace = (tenant) => openAction({
  title: `Create a namespace in ${tenant}`,
  verb: "Create namespace",
  fields: identifierField(),
  plan: ({ name }) => ({
    call: { method: "PUT", path: namespacePath(`${tenant}/${name.trim()}`) },
    admin: pulsarAdmin("namespaces", "create", `${tenant}/${name.trim()}`),
  }),
  done: ({ name }) => `Created the namespace ${name}`,
  next: ({ name }) => showTopics({ namespace: `${tenant}/${name.trim()}` }),
});

/** @param {string} namespace */
export const deleteNamespace = (namespace) => openAction({
  title: `Delete the namespace ${namespace}`,
  verb: "Delete namespace",
  destroys: true,
  plan: () => ({
    call: { method: "DELETE", path: namespacePath(namespace) },
    admin: pulsarAdmin("namespaces", "delete", namespace),
    effect: loss("Its policies, properties and grants will be lost. It is refused if the namespace has topics."),
  }),
  done: () => `Deleted the namespace ${namespace}`,
  next: () => showTopics({ tenant: namespace.split("/")[0] }),
});

/** @param {string} tenant */
export const deleteTenant = (tenant) => openAction({
  title: `Delete the tenant ${tenant}`,
  verb: "Delete tenant",
  destroys: true,
  plan: () => ({
    call: { method: "DELETE", path: tenantPath(tenant) },
    admin: pulsarAdmin("tenants", "delete", tenant),
    effect: loss("Its admin roles and allowed clusters will be lost. It is refused if the tenant has namespaces or workers."),
  }),
  done: () => `Deleted the tenant ${tenant}`,
  next: () => showTopics({}),
});
