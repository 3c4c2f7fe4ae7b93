// What the service says of the caller and of itself. It is asked once for each key.

import { get } from "./api/client.js";

export const session = { access: null, capabilities: null };

export const canWrite = () => session.access?.read_only === false;

export async function openSession(signal) {
  if (session.access) return;
  const access = await get("access", { signal });
  session.capabilities = await get("capabilities", { signal });
  session.access = access;
}

export function closeSession() {
  session.access = null;
}
