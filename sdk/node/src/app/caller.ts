// Runs an app's function on the server.

import type { TaskOptions } from "../types";
import { checkMayWait } from "../worker/current";
import type { Definition } from "./definition";
import type { AppClient } from "./inline";
import type { Caller, Handle } from "./types";

const parse = (output: Buffer): unknown => JSON.parse(String(output));

function handleOf(name: string, id: string, client: AppClient): Handle<unknown> {
  return {
    id,
    async result(options) {
      if (options?.deadline === undefined) checkMayWait(name);
      return parse(await client.result(id, options));
    },
    status: (options) => client.get(id, options),
    cancel: (options) => client.cancel(id, options),
  };
}

/** `client` gives the one to use at the moment. */
export function callerOf(
  definition: Definition,
  client: () => AppClient,
  options: TaskOptions,
): Caller<unknown, unknown> {
  const { name } = definition;
  async function* payloadsOf(
    inputs: Iterable<unknown> | AsyncIterable<unknown>,
  ): AsyncGenerator<string> {
    for await (const input of inputs) yield await definition.payloadOf(input);
  }
  return {
    async run(input) {
      checkMayWait(name);
      return parse(await client().run(name, await definition.payloadOf(input), options));
    },
    async start(input) {
      const to = client();
      const task = await to.start(name, await definition.payloadOf(input), options);
      return handleOf(name, task.id, to);
    },
    async *map(inputs, { window } = {}) {
      checkMayWait(name);
      for await (const output of client().map(name, payloadsOf(inputs), { ...options, window }))
        yield parse(output);
    },
    call: ((input?: unknown) => definition.callOf(input, options)) as never,
    handle: (id) => handleOf(name, id, client()),
    options: (more) => callerOf(definition, client, { ...options, ...more }),
  };
}
