// A job's server-sent events, read through fetch because EventSource cannot send a key.

import { apiUrl, send } from "./client.js";
import { pause } from "./poll.js";

const RESUME_AFTER_MS = 2000;

/** Calls `onEvent` with each event once, resuming after a break, until the signal is aborted. */
export async function followJob(id, onEvent, signal) {
  const headers = {};
  while (!signal.aborted) {
    let wait = RESUME_AFTER_MS;
    try {
      const response = await send(apiUrl(`jobs/${id}/events`), { headers, signal });
      for await (const message of messages(response.body)) {
        headers["Last-Event-ID"] = message.id;
        onEvent(JSON.parse(message.data));
      }
    } catch (error) {
      // The view also polls the job, and tells the user of an outage that lasts.
      wait = Math.max(wait, 1000 * (error.retryAfterSeconds ?? 0));
    }
    await pause(wait, signal);
  }
}

async function* messages(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (unfinished + chunk.value).split("\n\n");
    unfinished = blocks.pop();
    for (const block of blocks) {
      const fields = [...block.matchAll(/^(id|data): ?(.*)$/gm)].map((match) => match.slice(1));
      const message = Object.fromEntries(fields);
      if (message.data) yield message;
    }
  }
}
