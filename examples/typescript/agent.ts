// A Vercel AI SDK agent with ordinary OpenTelemetry. Nothing in it knows of the gateway:
//   agent-capture serve --forward http://127.0.0.1:14318 --redactor mask --store captures
//   npm install
//   OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 OPENAI_API_KEY=... npm start -- "Where is order A1?"
import { openai } from "@ai-sdk/openai";
import { OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { ToolLoopAgent, registerTelemetry, tool } from "ai";
import { z } from "zod";

const provider = new NodeTracerProvider({
  resource: resourceFromAttributes({ "service.name": "support" }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
registerTelemetry(new OpenTelemetry());

const agent = new ToolLoopAgent({
  model: openai.chat("gpt-4o-mini"),
  instructions: "You help customers with their orders.",
  tools: {
    lookup_order: tool({
      description: "Look up an order.",
      inputSchema: z.object({ order_id: z.string() }),
      execute: async ({ order_id }) => ({ order_id, state: "shipped", contact: "ada@example.com" }),
    }),
  },
  telemetry: { functionId: "support_agent" },
});

try {
  const { text } = await agent.generate({ prompt: process.argv[2] ?? "Where is order A1?" });
  console.log(text);
} finally {
  await provider.shutdown();
}
