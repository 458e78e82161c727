// Runs standard input through the default handler: node client.js PROTOS ADDRESS < payload > output
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const ATTEMPTS = 100;

const [protos, address] = process.argv.slice(2);
const contract = loadSync("threadmill/v1/executor.proto", {
  includeDirs: [protos],
  defaults: true,
  enums: String,
  longs: Number,
});
const { ExecutorService } = grpc.loadPackageDefinition(contract).threadmill.v1;

// By default gRPC refuses a reply above 4 MiB.
const client = new ExecutorService(address, grpc.credentials.createInsecure(), {
  "grpc.max_receive_message_length": -1,
});
const call = (method, request) => promisify(client[method]).call(client, request);

/** @param {Buffer} payload */
async function submit(payload) {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    try {
      return (await call("Submit", { payload, wait: true })).task;
    } catch (error) {
      // RESOURCE_EXHAUSTED can also mean "too large", so the reason decides.
      const trailers = error.metadata?.getMap() ?? {};
      if (!["POOL_FULL", "PENDING_LIMIT"].includes(trailers["threadmill-reason"])) throw error;
      console.error("the pool is full; retrying");
      await sleep(Number(trailers["grpc-retry-pushback-ms"] ?? 250));
    }
  }
  throw new Error("the pool stayed full");
}

const task = await submit(await buffer(process.stdin));
if (task.state !== "TASK_STATE_SUCCEEDED") {
  throw new Error(`${task.state}: ${task.failure?.message ?? ""}`);
}
process.stdout.write(task.output);

for (const pool of (await call("Stats", {})).pools) {
  console.error(`pool ${pool.name}: ${pool.completedTaskCount} completed`);
}
client.close();
