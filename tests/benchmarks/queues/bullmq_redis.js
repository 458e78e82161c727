// bullmq_redis.js PORT CONCURRENCY BATCH: adds jobs to BullMQ on Redis, and runs them.
import { Queue, Worker } from "bullmq";

import { PAYLOAD, Tally, serveRounds } from "./rounds.js";

const [port, concurrency, batch] = process.argv.slice(2).map(Number);
const connection = { host: "127.0.0.1", port };
const tally = new Tally();

// It retains as many results as Threadmill does by default.
const defaultJobOptions = { removeOnComplete: 100_000 };
const queue = new Queue("echo", { connection, defaultJobOptions });
await queue.waitUntilReady();
const worker = new Worker("echo", async (job) => job.data, { connection, concurrency });
worker.on("completed", (_, output) => tally.record(output));

await serveRounds({
  tally,
  batch,
  add: (size) => queue.addBulk(Array(size).fill({ name: "echo", data: PAYLOAD })),
  // The event comes after Redis's answer, and so after its fsync.
  isRecorded: () => true,
});
