import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.StatusCode;
import io.opentelemetry.api.trace.Tracer;
import io.opentelemetry.context.Context;
import io.opentelemetry.exporter.otlp.http.trace.OtlpHttpSpanExporter;
import io.opentelemetry.exporter.otlp.trace.OtlpGrpcSpanExporter;
import io.opentelemetry.sdk.trace.SdkTracerProvider;
import io.opentelemetry.sdk.trace.export.BatchSpanProcessor;
import io.opentelemetry.sdk.trace.export.SpanExporter;
import java.util.concurrent.TimeUnit;

/** Exports one failed run over HTTP, to the first argument, and one over gRPC, to the second. */
public class Agent {
  public static void main(String[] endpoints) {
    run("java_http", OtlpHttpSpanExporter.builder().setEndpoint(endpoints[0] + "/v1/traces").build());
    run("java_grpc", OtlpGrpcSpanExporter.builder().setEndpoint(endpoints[1]).setCompression("gzip").build());
    System.exit(0);
  }

  static void run(String name, SpanExporter exporter) {
    SdkTracerProvider provider =
        SdkTracerProvider.builder().addSpanProcessor(BatchSpanProcessor.builder(exporter).build()).build();
    Tracer tracer = provider.get("shop");
    Span agent =
        tracer
            .spanBuilder("invoke_agent " + name)
            .setAttribute("gen_ai.operation.name", "invoke_agent")
            .setAttribute("gen_ai.agent.name", name)
            .setAttribute("gen_ai.input.messages", "[{\"role\":\"user\",\"content\":\"Where is it? CANARYINPUT\"}]")
            .startSpan();
    Span tool =
        tracer
            .spanBuilder("execute_tool lookup_order")
            .setParent(Context.root().with(agent))
            .setAttribute("gen_ai.operation.name", "execute_tool")
            .setAttribute("gen_ai.tool.name", "lookup_order")
            .startSpan();
    Exception error = new IllegalStateException("no such order\nCANARYERROR");
    for (Span span : new Span[] {tool, agent}) {
      span.recordException(error).setStatus(StatusCode.ERROR, error.getMessage()).end();
    }
    provider.shutdown().join(30, TimeUnit.SECONDS);
  }
}
