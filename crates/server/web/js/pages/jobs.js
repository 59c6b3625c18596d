// Changes to the rows or columns of tables.

import { newJob } from "../forms/job.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { collection } from "../ui/collection.js";
import { prose } from "../ui/notices.js";
import { badge, list, nothing, titled, when } from "../ui/parts.js";

/** @import { Job } from "../lib/types.js" */

const JOBS_SHOWN = 100;
const VERBS = { delete: "Delete from", update: "Update", add_column: "Add a column to" };

export function jobsPage() {
  return collection({
    title: "Jobs",
    about: "Deletes, updates and new columns.",
    whenEmpty: [
      "job",
      "No jobs yet",
      "A job deletes or updates the rows that match a condition. You see how many before it starts.",
    ],
    add: ["New job", newJob],
    show,
    isBusy: ({ status }) => status === "CREATED" || status === "IN_PROGRESS",
  });
}

/** @param {Job[]} jobs */
function show(jobs) {
  const rows = list(jobs.slice(0, JOBS_SHOWN), ({ id }) => id, {
    Job: (job) => [
      titled(`${VERBS[job.kind]} ${job.table}`, h("code", {}, subject(job))),
      job.error && h("p", { class: "trouble clamped" }, prose(job.error.message)),
    ],
    Status: status,
    Created: ({ created_at }) => when(created_at),
    "#Rows": ({ rows }) => (rows === null ? nothing() : count(rows)),
  });
  const rest =
    jobs.length > JOBS_SHOWN && h("footer", { class: "muted" }, `The latest ${JOBS_SHOWN} of ${count(jobs.length)}`);
  return h("section", { class: "card" }, rows, rest);
}

/** @param {Job} job */
function subject({ filter_sql, filters, column }) {
  return [filter_sql, filters && JSON.stringify(filters), column?.name].filter(Boolean).join(" and ");
}

/** @param {Job} job */
function status({ status, progress, dry_run }) {
  if (status === "IN_PROGRESS") return h("progress", { value: progress || null, "aria-label": "Progress of the job" });
  return badge(dry_run && status === "SUCCEEDED" ? "counted" : status);
}
