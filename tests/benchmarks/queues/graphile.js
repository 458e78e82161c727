// graphile.js URL SCHEMA CONCURRENCY BATCH: adds jobs to graphile-worker, and runs them.
// Only one may use a database at a time, since a worker stops when another migrates any schema.
import { Logger, run } from "graphile-worker";
import pg from "pg";

import { PAYLOAD, Tally, serveRounds } from "./rounds.js";

const [connectionString, schema, concurrency, batch] = process.argv.slice(2);
const tally = new Tally();

await run({
  connectionString,
  logger: new Logger(() => (level, message) => level === "error" && console.error(message)),
  taskList: { echo: (payload) => tally.record(payload) },
  preset: {
    worker: {
      schema,
      concurrentJobs: Number(concurrency),
      localQueue: { size: 2000 },
      completeJobBatchDelay: 0,
    },
  },
});

// The SQL function is faster than `addJobs`, which sends every new row back.
const ADD = `
  SELECT count(*) FROM ${schema}.add_jobs(ARRAY(
    SELECT ('echo', payload, NULL, NULL, NULL, NULL, NULL, NULL)::${schema}.job_spec
    FROM json_array_elements($1) AS payload))`;
const client = new pg.Client({ connectionString });
await client.connect();

await serveRounds({
  tally,
  batch: Number(batch),
  add: (size) =>
    client.query({ name: "add", text: ADD, values: [JSON.stringify(Array(size).fill(PAYLOAD))] }),
  // A worker goes on before its job's end is committed.
  isRecorded: async () =>
    (await client.query(`SELECT FROM ${schema}._private_jobs LIMIT 1`)).rowCount === 0,
});
