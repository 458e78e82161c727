// Calls the handler inside a span of OpenTelemetry's own SDK, which exports that span too.

import { context, propagation } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { Client } from "../../sdk/node/dist/index.js";

const provider = new NodeTracerProvider({
  spanProcessors: [new SimpleSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
await provider.getTracer("shop").startActiveSpan("checkout", async (span) => {
  const trace = {};
  propagation.inject(context.active(), trace);
  process.stdout.write(await new Client().run("default", "", trace));
  span.end();
});
await provider.shutdown();
