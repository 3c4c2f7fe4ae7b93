// Who takes jobs, and what waits for them.

import { get } from "../api/client.js";
import { poll } from "../api/poll.js";
import { h, redrawing } from "../dom.js";
import { bytes, count, NONE, plural } from "../format.js";
import { runtimeOf } from "../report/devices.js";
import { card, chips, empty, pageHead, prose } from "../ui/blocks.js";
import { icon } from "../ui/icons.js";
import { table } from "../ui/table.js";
import { timeAgo } from "../ui/times.js";

export async function workersView({ signal }) {
  const load = () =>
    Promise.all(["queues", "workers", "agents"].map((path) => get(path, { signal })));
  const live = h("div.stack");
  const draw = redrawing(live, ([queues, workers, agents]) => [
    queues.items.length > 0 && queuesCard(queues.items),
    workers.items.length ? workers.items.map(workerCard) : noWorkers(),
    agentsCard(agents.items),
  ]);
  draw(await load());
  poll(async () => draw(await load()), signal);
  const head = pageHead({
    title: "Workers",
    about: "A job waits until workers or agents offer all of its devices.",
  });
  return { title: "Workers", content: [head, live] };
}

const startingAdvice = (command) =>
  `Give one the service's QUANTRY_REDIS_URL and QUANTRY_STORAGE_URL, and start it with \`${command}\`.`;

function agentsCard(agents) {
  const standing = ({ online, seen_at }) =>
    online
      ? h("span.badge.good", icon("check"), "Online")
      : [h("span.badge.warn", icon("alert"), "Offline"), h("div.sub", "seen ", timeAgo(seen_at))];
  const columns = [
    { label: "Device", style: "name", cell: ({ device }) => h("strong", device) },
    { label: "Runtime", cell: ({ hardware }) => runtimeOf(hardware) },
    {
      label: "Processor",
      style: "wide",
      cell: ({ hardware, cores }) => [
        hardware.processor ?? NONE,
        h(
          "div.sub",
          [hardware.architecture, cores && plural(cores, "core")].filter(Boolean).join(" · "),
        ),
      ],
    },
    { label: "Standing", cell: standing },
  ];
  const url = new URL(".", location).href.replace(/\/$/, "");
  const about = prose(
    `An agent runs and times results on a machine of your own. Start one there with \`quantry agent --url ${url} --name NAME\`.`,
  );
  return card({ title: "Agents", about }, agents.length > 0 && table(columns, agents));
}

const noWorkers = () =>
  h(
    "div.card",
    empty(
      "chip",
      "No worker is running",
      `Jobs wait until there is one. ${startingAdvice("quantry worker")}`,
    ),
  );

function queuesCard(queues) {
  const unserved = ({ devices }) => [
    h("span.badge.warn", icon("alert"), "No worker"),
    h("p.sub", prose(startingAdvice(`quantry worker --device ${devices.join(" --device ")}`))),
  ];
  const columns = [
    { label: "Devices", cell: ({ devices }) => chips(devices) },
    {
      label: "Served by",
      cell: (queue) => (queue.workers ? plural(queue.workers, "worker") : unserved(queue)),
    },
    { label: "Queued", style: "number", cell: ({ queued }) => count(queued) },
    { label: "Running", style: "number", cell: ({ running }) => count(running) },
  ];
  return card(
    { title: "Queues", about: "This project's jobs, by the devices that they need." },
    table(columns, queues),
  );
}

function workerCard(worker) {
  const sizes = [
    plural(worker.cores, "core"),
    bytes(worker.memory_bytes),
    `${plural(worker.concurrency, "job")} at once`,
  ];
  const about = [
    `${sizes.join(" · ")} · Quantry ${worker.release} · started `,
    timeAgo(worker.started_at),
  ];
  const columns = [
    { label: "Device", cell: ({ name }) => h("strong", name) },
    { label: "Runtime", cell: ({ runtime, version }) => [runtime, h("div.sub", version)] },
    { label: "Processor", cell: ({ processor }) => processor ?? NONE },
    { label: "Instruction sets", style: "wide", cell: ({ flags }) => chips(flags) || NONE },
  ];
  const live = h("span.badge.good", icon("check"), "Live");
  return card({ title: worker.id, about, actions: live }, table(columns, worker.hardware));
}
