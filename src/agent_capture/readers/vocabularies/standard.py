"""The attributes of OpenTelemetry's general conventions, old and new, sorted by what they can hold."""

from agent_capture.readers.base import Reader, words

NON_CONTENT_KEYS = frozenset(
    words(
        """
        event.name log.record.uid log.iostream otel.status_code otel.event.name otel.scope.name otel.scope.version
        error.type exception.type exception.escaped
        user.id user.hash enduser.id enduser.pseudo.id session.id session.previous_id
        service.name service.version service.namespace service.instance.id service.peer.name peer.service
        deployment.environment deployment.environment.name
        code.function code.function.name code.namespace code.filepath code.file.path code.lineno code.line.number
        code.column code.column.number thread.id thread.name process.pid process.executable.name process.exit.code
        server.address server.port client.address client.port url.scheme url.template url.domain url.port
        user_agent.original user_agent.name user_agent.version dns.question.name
        source.address source.port destination.address destination.port host.name host.id container.id container.name
        k8s.cluster.name k8s.namespace.name k8s.pod.name otel.library.name otel.library.version
        tls.cipher tls.established tls.protocol.name tls.protocol.version
        jsonrpc.request.id jsonrpc.protocol.version message.id message.type
        graphql.operation.name graphql.operation.type
        feature_flag.key feature_flag.provider.name feature_flag.result.reason feature_flag.result.variant
        cloudevents.event_id cloudevents.event_type cloudevents.event_spec_version
        cloud.provider cloud.platform cloud.region cloud.availability_zone cloud.account.id cloud.resource_id
        az.namespace az.service_request_id azure.service.request.id azure.resource_provider.namespace
        asgi.event.type celery.action celery.state celery.task_name
        """
    )
    + words(
        """
        request.method request.method_original method route response.status_code status_code status_text scheme host
        server_name flavor user_agent client_ip request.resend_count request.size response.size request.body.size
        response.body.size request_content_length response_content_length
        """,
        "http.",
    )
    + words(
        """
        transport peer.name peer.ip peer.port host.name host.ip host.port protocol.name protocol.version sock.family
        sock.peer.addr sock.peer.name sock.peer.port sock.host.addr sock.host.port
        """,
        "net.",
    )
    + words(
        "transport type protocol.name protocol.version peer.address peer.port local.address local.port connection.type",
        "network.",
    )
    + words(
        """
        system system.name service method status_code response.status_code grpc.status_code connect_rpc.error_code
        jsonrpc.error_code jsonrpc.request_id jsonrpc.version message.id message.type
        """,
        "rpc.",
    )
    + words(
        """
        system operation operation.name operation.type client.id client_id consumer.group.name destination
        destination.name destination.kind destination.template destination.partition.id destination.subscription.name
        batch.message_count message.id message.conversation_id message.body.size kafka.consumer.group kafka.offset
        """,
        "messaging.",
    )
    + words(
        """
        system system.name namespace name user instance.id collection.name sql.table mongodb.collection
        cassandra.table cosmosdb.container stored_procedure.name operation operation.name operation.batch.size
        response.status_code response.returned_rows redis.database_index client.connection.pool.name
        cassandra.consistency_level cosmosdb.operation_type elasticsearch.cluster.name mssql.instance_name
        """,
        "db.",
    )
    + words(
        "invocation_id invocation.id trigger coldstart name version invoked_name invoked_provider invoked_region",
        "faas.",
    )
    + words(
        """
        request_id extended_request_id region s3.bucket dynamodb.table_names dynamodb.index_name lambda.invoked_arn
        sqs.queue.url sns.topic.arn kinesis.stream_name
        """,
        "aws.",
    )
)
"""Attributes that never hold content. They say where a call went, how, and with what outcome."""

ERROR_TYPE_KEYS = ("error.type", "exception.type")
ERROR_MESSAGE_KEYS = words(
    """
    exception.message error.message error.msg otel.status_description rpc.jsonrpc.error_message
    feature_flag.error.message feature_flag.evaluation.error.message
    """
)
STACK_KEYS = ("exception.stacktrace", "error.stack")
ERROR_TEXT_KEYS = frozenset((*ERROR_MESSAGE_KEYS, *STACK_KEYS, "exception.logfire.data"))

URL_KEYS = frozenset(words("url.full url.original http.url db.connection_string"))
STATEMENT_KEYS = frozenset(words("db.query.text db.query.summary db.statement"))

CONTENT_PREFIXES = words(
    """
    url.path url.query url.fragment url.extension http.target http.request.header. http.response.header.
    http.request.body.content http.response.body.content
    db.query.parameter. db.operation.parameter. db.elasticsearch.path_parts. graphql.document
    rpc.request.header. rpc.response.header. rpc.response.trailer.
    rpc.request.metadata. rpc.response.metadata. rpc.grpc.request.metadata. rpc.grpc.response.metadata.
    messaging.kafka.message.key messaging.rabbitmq.destination.routing_key aws.s3.key aws.s3.copy_source
    user.email user.full_name user.name user.roles enduser.role enduser.scope
    process.command file.name file.path file.directory feature_flag.result.value cloudevents.event_subject
    """
)
"""The other standard attributes. They are nothing to do with AI, but inside a run they may hold a tool's arguments."""


def is_standard(key: str) -> bool:
    """Return whether the general conventions define this attribute."""
    return key in NON_CONTENT_KEYS or key in URL_KEYS or key in STATEMENT_KEYS or key.startswith(CONTENT_PREFIXES)


class StandardReader(Reader):
    """OpenTelemetry's general conventions, Python's own exceptions, and the model clients' loggers."""

    loggers = words("openai anthropic google_genai google.genai litellm LiteLLM")
    safe_keys = NON_CONTENT_KEYS
    user_keys = words("user.id enduser.id user_id userId")
    session_keys = words("session.id gen_ai.conversation.id session_id sessionId conversation_id")
    exceptions = {
        "CancelledError": "cancelled",
        "Cancelled": "cancelled",
        "GeneratorExit": "cancelled",
        "KeyboardInterrupt": "cancelled",
        "SystemExit": "cancelled",
        "StopIteration": "completed",
        "StopAsyncIteration": "completed",
    }


class LogfireReader(Reader):
    """Keeps only Logfire's structural keys, as its messages and JSON schemas are made from content."""

    loggers = words("openai anthropic claude_agent_sdk mcp", "logfire.")
    safe_keys = frozenset(words("span_type level_num pending_parent_id sample_rate logger_name metrics", "logfire."))
    content_prefixes = words("logfire.msg logfire.json_schema logfire.logging_args request_data response_data")
