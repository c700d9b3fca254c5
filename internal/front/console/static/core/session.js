// Who is looking. The server enforces all rights; the console only leaves out what would be refused.

import { get } from "./api.js";

/** @type {Identity} */
export const me = { authentication: false, role: null, superuser: false, tenants: [] };

export async function identify() {
  Object.assign(me, { expiresAt: undefined }, await get("/pulsub/v1/whoami"));
}

/** @param {string} tenant */
export const administers = (tenant) => me.superuser || me.tenants.includes(tenant);

export const administersAny = () => me.superuser || me.tenants.length > 0;
