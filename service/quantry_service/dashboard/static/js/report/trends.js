// The accuracy, size and speed of a model's latest jobs, over time.

import { get, getPage } from "../api/client.js";
import { h } from "../dom.js";
import { bytes, number, times } from "../format.js";
import { hasModelReport } from "../jobs/describe.js";
import { legend, metricAxis } from "../plots/frame.js";
import { historyPlot } from "../plots/history.js";
import { card } from "../ui/blocks.js";
import { budgetMetric, metricNamed } from "./metrics.js";

// Each job's whole report has to be fetched.
const MOST_JOBS = 20;

export async function trendsCard(model, signal) {
  const query = { model, status: "succeeded" };
  const { items } = await getPage("jobs", { size: MOST_JOBS, query, signal });
  const jobs = items.filter(hasModelReport).reverse();
  if (!jobs.length) return null;
  const reports = await Promise.all(jobs.map(({ id }) => get(`jobs/${id}/report`, { signal })));

  function trend(read, axis, written) {
    const points = reports
      .map((report, index) => ({ job: jobs[index], value: read(report) }))
      .filter(({ value }) => value != null);
    return points.length > 0 && historyPlot(points, axis, written);
  }

  const metric = metricNamed(reports.map(budgetMetric).findLast(Boolean) ?? "sqnr_db");
  const speed = { title: "Speed-up, higher is better", format: (value) => `${number(value)}x` };
  const charts = [
    trend((report) => worstFigure(report, metric), metricAxis(metric), metric.format),
    trend(({ size }) => size.bytes, { title: "Size, lower is better", format: bytes }, bytes),
    trend(({ latency }) => latency?.speedup, speed, times),
  ];
  const keys = legend([
    ["within", "Passed"],
    ["outside", "Failed"],
    ["delivered", "Unverified"],
  ]);
  const isFair = new Set(reports.map((report) => report.verdict_fingerprint)).size === 1;
  const about = [
    "Its latest jobs, from the oldest.",
    !isFair && " Not all were judged on the same samples.",
  ];
  return card({ title: "Over time", about }, h("div.trends", charts), h("div.chart", keys));
}

function worstFigure({ task, outputs }, { name, better }) {
  const values = outputs.map((output) => output[name]).filter((value) => value != null);
  return task?.metrics[name]?.value ?? values.sort((a, b) => better * (a - b))[0];
}
