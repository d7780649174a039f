"""Attributes outside the AI vocabularies that hold no content, so that dashboards keep working."""

from types import MappingProxyType

from agent_capture.readers.base import Reader, words


class StandardReader(Reader):
    """OpenTelemetry's general conventions, Python's own exceptions, and the model clients' loggers."""

    loggers = words("openai anthropic google_genai google.genai litellm LiteLLM")
    safe_keys = frozenset(
        words(
            """
            error.type exception.type exception.escaped event.name otel.status_code log.record.uid
            user.id enduser.id session.id session.previous_id
            http.request.method http.method http.route http.response.status_code http.status_code http.scheme
            http.request.resend_count http.request.body.size http.response.body.size url.scheme url.template
            server.address server.port net.peer.name net.peer.port peer.service
            network.transport network.type network.protocol.name network.protocol.version
            network.peer.address network.peer.port
            rpc.system rpc.system.name rpc.service rpc.method rpc.status_code rpc.response.status_code
            rpc.grpc.status_code rpc.jsonrpc.error_code jsonrpc.request.id jsonrpc.protocol.version
            messaging.system messaging.operation messaging.operation.name messaging.operation.type
            messaging.destination messaging.destination.name messaging.message.id messaging.consumer.group.name
            db.system db.system.name db.namespace db.collection.name db.operation db.operation.name
            code.function code.function.name code.namespace code.filepath code.file.path code.lineno
            code.line.number code.column.number thread.id thread.name
            service.name service.version deployment.environment deployment.environment.name
            cloud.provider cloud.region faas.invocation_id faas.trigger faas.coldstart aws.request_id
            """
        )
    )
    user_keys = words("user.id enduser.id user_id userId")
    session_keys = words("session.id gen_ai.conversation.id session_id sessionId conversation_id")
    exceptions = MappingProxyType(
        {
            "CancelledError": "cancelled",
            "Cancelled": "cancelled",
            "GeneratorExit": "cancelled",
            "KeyboardInterrupt": "cancelled",
            "SystemExit": "cancelled",
            "StopIteration": "completed",
            "StopAsyncIteration": "completed",
        }
    )


class LogfireReader(Reader):
    """Its messages and JSON schemas are made from content, so only the structural keys stay."""

    loggers = words("openai anthropic claude_agent_sdk mcp", "logfire.")
    safe_keys = frozenset(words("span_type level_num pending_parent_id sample_rate logger_name metrics", "logfire."))
    content_prefixes = words("logfire.msg logfire.json_schema logfire.logging_args request_data response_data")
