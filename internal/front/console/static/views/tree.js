// Tenants and their namespaces, as links that filter the list of topics.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { here, parameter } from "../core/router.js";
import { icon } from "../ui/icons.js";

/** With more namespaces than this, tenants begin folded. */
const fewNamespaces = matchMedia("(width < 1100px)").matches ? 2 : 30;

/** @type {Map<string, boolean>} */
const unfolded = new Map();

export const chosenTenant = () => parameter("tenant") || parameter("namespace").split("/")[0];

/**
 * @param {import("../core/dom.js").Content} label
 * @param {number} topics
 * @param {string} tenant
 * @param {string} namespace
 */
function link(label, topics, tenant, namespace) {
  const isChosen = parameter("tenant") === tenant && parameter("namespace") === namespace;
  return h("a", { href: here({ tenant, namespace, page: null }), "aria-current": isChosen && "true" }, h("span", {}, label), h("small", {}, count(topics)));
}

/** @param {TreeNamespace} namespace */
function leaf({ name, version }) {
  const parts = name.split("/");
  return [parts.at(-1), version === 1 && h("div", { class: "detail" }, `v1 · ${parts[1]}`)];
}

/**
 * @param {TreeTenant[]} tenants
 * @param {() => void} redraw
 */
export function tree(tenants, redraw) {
  const isSmall = tenants.reduce((sum, tenant) => sum + tenant.namespaces.length, 0) <= fewNamespaces;
  return h("ul", {},
    h("li", {}, link("All topics", tenants.reduce((sum, tenant) => sum + tenant.topics, 0), "", "")),
    tenants.map(({ name, topics, namespaces }) => {
      const isOpen = unfolded.get(name) ?? (isSmall || name === chosenTenant());
      const onclick = () => {
        unfolded.set(name, !isOpen);
        redraw();
      };
      return h("li", { "data-key": name },
        h("div", { class: "tenant" },
          h("button", { type: "button", "aria-expanded": String(isOpen), "aria-label": `Namespaces of ${name}`, onclick }, icon("chevron")),
          link(name, topics, name, "")),
        isOpen && h("ul", {}, namespaces.map((namespace) => h("li", { "data-key": namespace.name, title: namespace.name },
          link(leaf(namespace), namespace.topics, "", namespace.name)))));
    }));
}
