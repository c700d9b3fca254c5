import { h } from "../core/dom.js";
import { iconButton } from "./parts.js";

let opened = 0;

/**
 * A modal dialog. The browser keeps the focus in it, closes it on Escape, and then gives the focus back.
 * @param {string} title
 * @param {string} kind
 * @param {Element} content
 */
export function openDialog(title, kind, content) {
  const id = `dialog-title-${++opened}`;
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { class: kind, "aria-labelledby": id },
    h("header", {}, h("h2", { id }, title), iconButton("close", "Close", () => dialog.close())), content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
