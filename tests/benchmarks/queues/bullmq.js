// bullmq.js URL SCHEMA CONCURRENCY BATCH: adds jobs to BullMQ on PostgreSQL, and runs them.
import { Queue, Worker, createPostgresBackend } from "bullmq";

import { PAYLOAD, Tally, serveRounds } from "./rounds.js";

const [connectionString, schema, concurrency, batch] = process.argv.slice(2);
const connection = { connectionString, schema, migrate: true };
const tally = new Tally();

const queue = new Queue("echo", { connection }, createPostgresBackend);
await queue.waitUntilReady();
const options = { connection, concurrency: Number(concurrency) };
const worker = new Worker("echo", async (job) => job.data, options, createPostgresBackend);
worker.on("completed", (_, output) => tally.record(output));

await serveRounds({
  tally,
  batch: Number(batch),
  add: (size) => queue.addBulk(Array(size).fill({ name: "echo", data: PAYLOAD })),
  // The event comes after the commit.
  isRecorded: () => true,
});
