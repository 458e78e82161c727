// Calls app_tasks.py through the types that openapi-typescript has made from /openapi.json.

import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./generated.js";

const client = createClient<paths>({ baseUrl: process.argv[2] });

const sum = await client.POST("/v1/handlers/add", { body: { a: 1, b: 2 } });
assert.equal(sum.data satisfies number | undefined, 3);

const item = { size: "s", due: "2030-01-02", image: "" } as const;
const ordered = await client.POST("/v1/handlers/order", { body: { item, customer: { age: 3 } } });
assert.deepEqual(ordered.data, [item, { age: 3 }, []]);

// @ts-expect-error The generated types refuse it too.
const wrong = await client.POST("/v1/handlers/add", { body: { a: "1", b: 2 } });
assert.deepEqual([wrong.response.status, wrong.error?.reason], [422, "INVALID_INPUT"]);
console.log("passed");
