# Written by collector-config/generate.py: do not edit.
# A second line of defence, for services that have no guard, such as those in other languages:
#   otelcol-contrib --config yours.yaml --config collector-config/snippets/strip-payloads.yaml
# Then add transform/strip_payloads and transform/strip_error_text to your traces and logs pipelines.
processors:
  transform/strip_payloads:
    error_mode: ignore
    trace_statements:
      # An AI span is known by an event's name, by its scope, or by an attribute.
      - statements:
          - >-
            set(span.attributes["otelcol.is_ai_span"], true) where IsMatch(spanevent.name,
            "^(?:a2a[.]|ai[.]model[.]provider|ai[.]prompt|ai[.]response[.]|ai[.]stream[.]|ai[.]toolCall[.]|ai[.]usage[.]|embedding[.]|fastmcp[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|haystack[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|langsmith[.]span[.]kind|litellm[.]|lk[.]pii[.]|llm[.]|mastra[.]|mcp[.]|mlflow[.]chat[.]|mlflow[.]chunk[.]|mlflow[.]llm[.]|mlflow[.]spanInputs|mlflow[.]spanOutputs|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|spring[.]ai[.]|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)")
      - statements:
          - >-
            set(span.attributes["otelcol.is_ai_span"], true) where IsMatch(scope.name,
            "^(?:[@]arizeai/openinference-instrumentation-langchain|[@]arizeai/openinference-instrumentation-openai-agents|[@]mastra/otel-bridge|[@]mastra/otel-exporter|LiteLLM|a2a|a2a-python-sdk|agent_capture[.]manual|agent_framework|agent_runtime[.]core|agent_runtime[.]events|agno|agno-team|agno-workflow|anthropic|any_agent|autogen|autogen-core|autogen_agentchat|autogen_core|autogen_ext|beeai_framework|com[.]anthropic[.]sdk|com[.]google[.]adk|crewai|crewai_tools|dspy|fastmcp|gcp[.]vertex[.]agent|gen_ai|google[.]adk|google[.]genai|google_adk|google_genai|haystack|haystack_experimental|haystack_integrations|in_process_runtime|langchain|langchain_anthropic|langchain_community|langchain_core|langchain_openai|langfuse|langfuse-sdk|langgraph|langsmith|litellm|livekit|livekit-agents|llama_index|logfire[.]anthropic|logfire[.]claude_agent_sdk|logfire[.]mcp|logfire[.]openai|logfire[.]openai_agents|mcp|mcp-python-sdk|mlflow|openai|openinference|openinference[.]instrumentation[.]agno|openinference[.]instrumentation[.]autogen_agentchat|openinference[.]instrumentation[.]beeai|openinference[.]instrumentation[.]crewai|openinference[.]instrumentation[.]dspy|openinference[.]instrumentation[.]google_adk|openinference[.]instrumentation[.]langchain|openinference[.]instrumentation[.]llama_index|openinference[.]instrumentation[.]openai_agents|openinference[.]instrumentation[.]smolagents|openlit|openlit[.]instrumentation[.]langchain|openlit[.]instrumentation[.]langgraph|opentelemetry[.]instrumentation[.]agno|opentelemetry[.]instrumentation[.]alephalpha|opentelemetry[.]instrumentation[.]anthropic|opentelemetry[.]instrumentation[.]bedrock|opentelemetry[.]instrumentation[.]botocore[.]bedrock-runtime|opentelemetry[.]instrumentation[.]chromadb|opentelemetry[.]instrumentation[.]cohere|opentelemetry[.]instrumentation[.]crewai|opentelemetry[.]instrumentation[.]genai|opentelemetry[.]instrumentation[.]genai[.]langchain|opentelemetry[.]instrumentation[.]genai[.]openai_agents|opentelemetry[.]instrumentation[.]google_genai|opentelemetry[.]instrumentation[.]google_generativeai|opentelemetry[.]instrumentation[.]groq|opentelemetry[.]instrumentation[.]haystack|opentelemetry[.]instrumentation[.]lancedb|opentelemetry[.]instrumentation[.]langchain|opentelemetry[.]instrumentation[.]llamaindex|opentelemetry[.]instrumentation[.]marqo|opentelemetry[.]instrumentation[.]mcp|opentelemetry[.]instrumentation[.]milvus|opentelemetry[.]instrumentation[.]mistralai|opentelemetry[.]instrumentation[.]ollama|opentelemetry[.]instrumentation[.]openai|opentelemetry[.]instrumentation[.]openai_agents|opentelemetry[.]instrumentation[.]openai_agents_v2|opentelemetry[.]instrumentation[.]openai_v2|opentelemetry[.]instrumentation[.]pinecone|opentelemetry[.]instrumentation[.]qdrant|opentelemetry[.]instrumentation[.]replicate|opentelemetry[.]instrumentation[.]sagemaker|opentelemetry[.]instrumentation[.]together|opentelemetry[.]instrumentation[.]transformers|opentelemetry[.]instrumentation[.]vertexai|opentelemetry[.]instrumentation[.]voyageai|opentelemetry[.]instrumentation[.]watsonx|opentelemetry[.]instrumentation[.]weaviate|opentelemetry[.]instrumentation[.]writer|opentelemetry[.]util[.]genai|org[.]springframework[.]ai|pipecat|pydantic-ai|pydantic_ai|semantic_kernel|smolagents|strands|strands_tools|traceloop|workflows[.]runtime|workflows[.]verbose)(?:[.\\s]|$$)")
            or IsMatch(Concat(Keys(span.attributes), " "),
            "(?:^|\\s)(?:a2a[.]|ai[.]model[.]provider|ai[.]prompt|ai[.]response[.]|ai[.]stream[.]|ai[.]toolCall[.]|ai[.]usage[.]|embedding[.]|fastmcp[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|haystack[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|langsmith[.]span[.]kind|litellm[.]|lk[.]pii[.]|llm[.]|mastra[.]|mcp[.]|mlflow[.]chat[.]|mlflow[.]chunk[.]|mlflow[.]llm[.]|mlflow[.]spanInputs|mlflow[.]spanOutputs|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|spring[.]ai[.]|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)(?:\\S*(?:[^d\\s]|[^i\\s]d|[^._\\s]id))?(?:\\s|$$)")
      - conditions: ['span.attributes["otelcol.is_ai_span"] == true']
        statements:
          - keep_keys(spanevent.attributes, ["error.type", "exception.escaped", "exception.type"])
          - >-
            set(spanevent.attributes["error.type"], "_OTHER") where spanevent.attributes["error.type"] != nil and not
            IsDouble(spanevent.attributes["error.type"]) and not IsMatch(spanevent.attributes["error.type"],
            "^(?:(<class ')?[\\w.:/<>$$-]{1,200}('>)?)?$$")
          - >-
            set(spanevent.attributes["exception.type"], "_OTHER") where spanevent.attributes["exception.type"] != nil
            and not IsDouble(spanevent.attributes["exception.type"]) and not
            IsMatch(spanevent.attributes["exception.type"], "^(?:(<class ')?[\\w.:/<>$$-]{1,200}('>)?)?$$")
          - >-
            set(spanevent.name, "event") where not IsMatch(spanevent.name,
            "^(?:[0-9]{0,2}[A-Za-z_][\\w.:/()-]{0,157})?$$")
      - conditions: ['span.attributes["otelcol.is_ai_span"] == true']
        statements:
          - set(span.status.message, "")
          - set(span.cache["yours"], span.attributes)
          - set(span.cache["numbers"], span.attributes)
          - set(span.cache["scores"], span.attributes)
          - >-
            keep_keys(span.attributes, ["CHAT_MESSAGE_INDEX", "a2a.message.id", "a2a.message.reference_task_ids",
            "a2a.method.name", "a2a.protocol.version", "a2a.task.id", "a2a.task.state", "a2a.tenant", "agent.name",
            "agent_capture.guarded", "agent_capture.status", "agent_framework.function.name", "agent_id", "agent_key",
            "agent_name", "agno.agent", "agno.agent.id", "agno.run.id", "agno.step.type", "agno.team", "agno.team.id",
            "agno.tools", "agno.workflow.id", "agno.workflow.steps_count", "ai.model.id", "ai.model.provider",
            "ai.operationId", "ai.ranking.type", "ai.response.finishReason", "ai.response.id", "ai.response.model",
            "ai.response.timestamp", "ai.schema.name", "ai.settings.output", "ai.telemetry.functionId",
            "ai.toolCall.id", "ai.toolCall.name", "anthropic.environment.id", "anthropic.environment.work.id",
            "anthropic.message.stop_details.category", "anthropic.message.stop_reason", "anthropic.organization.id",
            "anthropic.request.id", "anthropic.request.service_tier", "anthropic.response.service_tier",
            "anthropic.session.environment.id", "anthropic.session.id", "anthropic.session.thread.id",
            "anthropic.thinking.type", "anthropic.toolset.name", "anthropic.workspace.id", "asgi.event.type",
            "aws.bedrock.guardrail.id", "aws.bedrock.knowledge_base.id", "aws.dynamodb.index_name",
            "aws.dynamodb.table_names", "aws.extended_request_id", "aws.kinesis.stream_name", "aws.lambda.invoked_arn",
            "aws.region", "aws.request_id", "aws.s3.bucket", "aws.sns.topic.arn", "aws.sqs.queue.url", "az.namespace",
            "az.service_request_id", "azure.resource_provider.namespace", "azure.service.request.id",
            "build.error.type", "celery.action", "celery.state", "celery.task_name", "client.address", "client.port",
            "cloud.account.id", "cloud.availability_zone", "cloud.platform", "cloud.provider", "cloud.region",
            "cloud.resource_id", "cloudevents.event_id", "cloudevents.event_spec_version", "cloudevents.event_type",
            "code.column", "code.column.number", "code.file.path", "code.filepath", "code.function",
            "code.function.name", "code.line.number", "code.lineno", "code.namespace", "container.id", "container.name",
            "conversation.id", "conversation.type", "crew_id", "crew_key", "crewai.agent.id", "crewai.agent.role",
            "crewai.crew.id", "crewai.crew.name", "crewai.crew.process", "crewai.task.agent", "crewai.task.id",
            "db.cassandra.consistency_level", "db.cassandra.table", "db.client.connection.pool.name",
            "db.collection.name", "db.cosmosdb.container", "db.cosmosdb.operation_type",
            "db.elasticsearch.cluster.name", "db.instance.id", "db.mongodb.collection", "db.mssql.instance_name",
            "db.name", "db.namespace", "db.operation", "db.operation.batch.size", "db.operation.name",
            "db.operation.status", "db.redis.database_index", "db.response.returned_rows", "db.response.status_code",
            "db.sdk.version", "db.search.similarity_metric", "db.sql.table", "db.stored_procedure.name", "db.system",
            "db.system.name", "db.user", "decision.model_name", "decision.provider", "decision.request.model_name",
            "decision.response.model_name", "decision.system", "deployment.environment", "deployment.environment.name",
            "destination.address", "destination.port", "dns.question.name", "edge_group.delivered",
            "edge_group.delivery_status", "edge_group.id", "edge_group.type", "embedding.model_name", "enduser.id",
            "enduser.pseudo.id", "error.category", "error.domain", "error.llm_provider", "error.type", "event.name",
            "event_loop.cycle_id", "event_loop.parent_cycle_id", "exception.escaped", "exception.type", "executor.id",
            "executor.type", "faas.coldstart", "faas.invocation.id", "faas.invocation_id", "faas.invoked_name",
            "faas.invoked_provider", "faas.invoked_region", "faas.name", "faas.trigger", "faas.version",
            "fastmcp.component.type", "fastmcp.link.kind", "fastmcp.provider.type", "fastmcp.server.name",
            "fastmcp.span.seam", "feature_flag.key", "feature_flag.provider.name", "feature_flag.result.reason",
            "feature_flag.result.variant", "finish_reason", "flow.node.name", "flow.node.type", "flow_id",
            "gcp.vertex.agent.associated_event_ids", "gcp.vertex.agent.event_id", "gcp.vertex.agent.invocation_id",
            "gcp.vertex.agent.session_id", "gen_ai.agent.call.id", "gen_ai.agent.handoff_parent", "gen_ai.agent.id",
            "gen_ai.agent.name", "gen_ai.agent.version", "gen_ai.application_name", "gen_ai.conversation.id",
            "gen_ai.data_source.id", "gen_ai.environment", "gen_ai.evaluation.name", "gen_ai.evaluation.score.label",
            "gen_ai.event.end_time", "gen_ai.event.start_time", "gen_ai.execution.mode", "gen_ai.execution.status",
            "gen_ai.framework.error.class", "gen_ai.framework.error.type", "gen_ai.graph.executed_nodes",
            "gen_ai.graph.nodes", "gen_ai.graph.status", "gen_ai.handoff.from_agent", "gen_ai.handoff.to_agent",
            "gen_ai.main_agent.id", "gen_ai.memory.record.id", "gen_ai.memory.store.id",
            "gen_ai.openai.request.service_tier", "gen_ai.openai.response.service_tier",
            "gen_ai.openai.response.system_fingerprint", "gen_ai.openai.system_fingerprint", "gen_ai.operation.name",
            "gen_ai.output.type", "gen_ai.prompt.name", "gen_ai.prompt.version", "gen_ai.provider.name",
            "gen_ai.request.encoding_formats", "gen_ai.request.model", "gen_ai.request.previous_response.id",
            "gen_ai.request.reasoning.level", "gen_ai.request.reasoning_effort", "gen_ai.response.finish_reason",
            "gen_ai.response.finish_reasons", "gen_ai.response.id", "gen_ai.response.model",
            "gen_ai.response.reasoning_effort", "gen_ai.response.status", "gen_ai.sdk.version", "gen_ai.skill.name",
            "gen_ai.system", "gen_ai.task.id", "gen_ai.task.kind", "gen_ai.task.name", "gen_ai.task.parent.id",
            "gen_ai.task.status", "gen_ai.team.name", "gen_ai.token.type", "gen_ai.tool.call.id", "gen_ai.tool.name",
            "gen_ai.tool.status", "gen_ai.tool.type", "gen_ai.tool.version", "gen_ai.tool_call.id",
            "gen_ai.usage.input_token_details", "gen_ai.usage.output_token_details", "gen_ai.workflow.edges",
            "gen_ai.workflow.name", "gen_ai.workflow.nodes", "graph.node.id", "graph.node.name", "graph.node.parent_id",
            "graphql.operation.name", "graphql.operation.type", "guard.action", "guard.name", "guard.phase",
            "guard.validator", "guard.verdict", "guardrail_cost", "guardrail_mode", "guardrail_name",
            "guardrail_status", "haystack.agent.exit_conditions", "haystack.agent.hook.compaction.strategy",
            "haystack.agent.hook.human_in_the_loop.strategy.decision",
            "haystack.agent.hook.human_in_the_loop.strategy.type", "haystack.agent.hook.name",
            "haystack.agent.hook.point", "haystack.agent.hook.type", "haystack.component.fully_qualified_type",
            "haystack.component.name", "haystack.component.type", "haystack.pipeline.execution_mode",
            "haystack.tool.call.id", "haystack.tool.error", "haystack.tool.name", "host.id", "host.name",
            "http.client_ip", "http.flavor", "http.host", "http.method", "http.request.body.size",
            "http.request.method", "http.request.method_original", "http.request.resend_count", "http.request.size",
            "http.request_content_length", "http.response.body.size", "http.response.size", "http.response.status_code",
            "http.response_content_length", "http.route", "http.scheme", "http.server_name", "http.status_code",
            "http.status_text", "http.user_agent", "input.mime_type", "jsonrpc.protocol.version", "jsonrpc.request.id",
            "k8s.cluster.name", "k8s.namespace.name", "k8s.pod.name", "langfuse.environment",
            "langfuse.experiment.dataset.id", "langfuse.experiment.id", "langfuse.experiment.item.id",
            "langfuse.experiment.item.root_observation_id", "langfuse.experiment.name", "langfuse.internal.as_root",
            "langfuse.internal.is_app_root", "langfuse.observation.completion_start_time",
            "langfuse.observation.cost_details", "langfuse.observation.level", "langfuse.observation.model.name",
            "langfuse.observation.prompt.name", "langfuse.observation.prompt.version", "langfuse.observation.type",
            "langfuse.observation.usage_details", "langfuse.release", "langfuse.session.id", "langfuse.trace.name",
            "langfuse.trace.public", "langfuse.user.id", "langfuse.version", "langsmith.metadata.langgraph_node",
            "langsmith.metadata.lc_agent_name", "langsmith.metadata.ls_integration", "langsmith.metadata.ls_model_name",
            "langsmith.metadata.ls_model_type", "langsmith.metadata.ls_provider", "langsmith.metadata.ls_run_status",
            "langsmith.metadata.usage_metadata", "langsmith.span.kind", "langsmith.trace.session_id",
            "langsmith.trace.session_name", "litellm.api_key.hash", "litellm.call_id", "litellm.call_type",
            "litellm.guardrail.action", "litellm.guardrail.id", "litellm.guardrail.mode", "litellm.guardrail.name",
            "litellm.guardrail.provider", "litellm.guardrail.status", "litellm.mcp.server.name", "litellm.model_group",
            "litellm.provider.error.code", "litellm.provider.error.llm_provider", "litellm.provider.model",
            "litellm.request.route", "litellm.service.call_type", "litellm.service.name", "litellm.team.alias",
            "litellm.team.id", "litellm.usage.provider_status", "lk.agent_label", "lk.agent_name", "lk.amd.category",
            "lk.blocking.severity", "lk.callback.name", "lk.close_reason", "lk.cloud_agent_id", "lk.connection_state",
            "lk.deployment_id", "lk.disconnect_reason", "lk.dispatch_id", "lk.eou.language", "lk.eou.outcome",
            "lk.eou.source", "lk.fallback.label", "lk.function_tool.id", "lk.function_tool.name", "lk.function_tools",
            "lk.generation_id", "lk.input.base_span_id", "lk.interruption.source", "lk.job.agent_id",
            "lk.job.worker_id", "lk.job_id", "lk.llm_metrics", "lk.new_state", "lk.old_state",
            "lk.parent_generation_id", "lk.participant_id", "lk.participant_kind", "lk.previous_agent_label",
            "lk.provider_request_ids", "lk.provider_tools", "lk.realtime_model_metrics", "lk.room_sid",
            "lk.rpc.request_id", "lk.speech_id", "lk.tool_sets", "lk.track_sid", "lk.track_source", "lk.tts.label",
            "lk.tts_metrics", "llm.anthropic.usage", "llm.azure.usage", "llm.finish_reason", "llm.is_streaming",
            "llm.model_name", "llm.openai.usage", "llm.prompt_template.version", "llm.provider",
            "llm.request.model_name", "llm.request.type", "llm.response.finish_reason", "llm.response.model_name",
            "llm.response.stop_reason", "llm.system", "log.iostream", "log.record.uid", "logfire.level_num",
            "logfire.logger_name", "logfire.metrics", "logfire.pending_parent_id", "logfire.sample_rate",
            "logfire.span_type", "mastra.completion_start_time", "mastra.log.category", "mastra.log.domain",
            "mastra.log.errorId", "mastra.mcp_server_request.server_name", "mastra.mcp_tool_call.server_name",
            "mastra.mcp_tool_call.server_version", "mastra.metadata.runId", "mastra.span.type",
            "mastra.workflow_loop.loop_type", "mastra.workflow_run.status", "mastra.workflow_step.status",
            "mastra.workflow_step.step_id", "mcp.method.name", "mcp.protocol.version", "mcp.session.id",
            "message.destination_executor_id", "message.id", "message.payload_type", "message.source_id",
            "message.target_id", "message.type", "messaging.batch.message_count", "messaging.client.id",
            "messaging.client_id", "messaging.consumer.group.name", "messaging.destination",
            "messaging.destination.kind", "messaging.destination.name", "messaging.destination.partition.id",
            "messaging.destination.subscription.name", "messaging.destination.template",
            "messaging.kafka.consumer.group", "messaging.kafka.offset", "messaging.message.body.size",
            "messaging.message.conversation_id", "messaging.message.id", "messaging.message.type",
            "messaging.operation", "messaging.operation.name", "messaging.operation.type", "messaging.system",
            "metadata.usage_object", "metadata.user_api_key_hash", "metadata.user_api_key_org_id",
            "metadata.user_api_key_team_alias", "metadata.user_api_key_team_id", "mlflow.chat.tokenUsage",
            "mlflow.experimentId", "mlflow.gateway.linkedTraceId", "mlflow.llm.cost", "mlflow.llm.model",
            "mlflow.llm.provider", "mlflow.llm.region", "mlflow.message.format", "mlflow.spanFunctionName",
            "mlflow.spanLogLevel", "mlflow.spanStartTimeNs", "mlflow.spanType", "mlflow.traceRequestId", "model_name",
            "net.host.ip", "net.host.name", "net.host.port", "net.peer.ip", "net.peer.name", "net.peer.port",
            "net.protocol.name", "net.protocol.version", "net.sock.family", "net.sock.host.addr", "net.sock.host.port",
            "net.sock.peer.addr", "net.sock.peer.name", "net.sock.peer.port", "net.transport",
            "network.connection.type", "network.local.address", "network.local.port", "network.peer.address",
            "network.peer.port", "network.protocol.name", "network.protocol.version", "network.transport",
            "network.type", "openai.api.type", "openai.request.service_tier", "openai.response.service_tier",
            "openai.response.system_fingerprint", "openinference.project.name", "openinference.span.kind",
            "openlit.agent.version_hash", "operation.cost", "operation.name", "otel.event.name", "otel.library.name",
            "otel.library.version", "otel.scope.name", "otel.scope.version", "otel.status_code", "output.mime_type",
            "peer.service", "process.executable.name", "process.exit.code", "process.pid", "prompt.id", "prompt.vendor",
            "pydantic_ai.new_message_index", "pydantic_ai.root_conversation_id", "pydantic_ai.tool.deferral.name",
            "pydantic_ai.tool.failure_stage", "recipient_agent_class", "recipient_agent_type", "reranker.model_name",
            "reranker.top_k", "resource.name", "response.id", "rpc.connect_rpc.error_code", "rpc.grpc.status_code",
            "rpc.jsonrpc.error_code", "rpc.jsonrpc.request_id", "rpc.jsonrpc.version", "rpc.message.id",
            "rpc.message.type", "rpc.method", "rpc.response.status_code", "rpc.service", "rpc.status_code",
            "rpc.system", "rpc.system.name", "sender_agent_class", "sender_agent_type", "server.address", "server.port",
            "service.instance.id", "service.name", "service.namespace", "service.operation", "service.peer.name",
            "service.version", "session.id", "session.previous_id", "sk.available_functions", "smolagents.max_steps",
            "smolagents.tools_names", "source.address", "source.port", "spring.ai.advisor.name",
            "spring.ai.advisor.order", "spring.ai.chat.client.advisors", "spring.ai.chat.client.conversation.id",
            "spring.ai.chat.client.stream", "spring.ai.chat.client.tool.names", "spring.ai.kind",
            "spring.ai.model.request.tool.names", "spring.ai.tool.call.id", "spring.ai.tool.definition.name",
            "spring.ai.tool.type", "strands.cancellation.type", "task_id", "task_key", "thread.id", "thread.name",
            "tls.cipher", "tls.established", "tls.protocol.name", "tls.protocol.version", "tool.id", "tool.name",
            "traceloop.entity.name", "traceloop.entity.path", "traceloop.entity.version", "traceloop.prompt.key",
            "traceloop.prompt.version", "traceloop.span.kind", "traceloop.workflow.name", "turn.type", "url.domain",
            "url.port", "url.scheme", "url.template", "user.hash", "user.id", "user_agent.name", "user_agent.original",
            "user_agent.version", "voice_id", "workflow.id", "workflow.name", "workflow_builder.name"])
          - >-
            set(span.attributes["error.type"], "_OTHER") where span.attributes["error.type"] != nil and not
            IsDouble(span.attributes["error.type"]) and not IsMatch(span.attributes["error.type"], "^(?:(<class
            ')?[\\w.:/<>$$-]{1,200}('>)?)?$$")
          - >-
            set(span.attributes["exception.type"], "_OTHER") where span.attributes["exception.type"] != nil and not
            IsDouble(span.attributes["exception.type"]) and not IsMatch(span.attributes["exception.type"], "^(?:(<class
            ')?[\\w.:/<>$$-]{1,200}('>)?)?$$")
          - keep_matching_keys(span.cache["yours"], "^(?:${env:KEEP_ATTRIBUTES:-})$$")
          - merge_maps(span.attributes, span.cache["yours"], "insert")
          - >-
            keep_matching_keys(span.cache["numbers"],
            "^(?:adk[.]experimental[.]|agent_framework[.]function[.]invocation[.]|ai[.]response[.]avg|ai[.]response[.]msTo|ai[.]settings[.]frequencyPenalty|ai[.]settings[.]maxOutputTokens|ai[.]settings[.]maxRetries|ai[.]settings[.]presencePenalty|ai[.]settings[.]temperature|ai[.]settings[.]topK|ai[.]settings[.]topP|ai[.]stream[.]|ai[.]usage[.]|anthropic[.]content[.]truncated|anthropic[.]message[.]|anthropic[.]thinking[.]|anthropic[.]usage[.]|audio[.]data_size_bytes|db[.]client[.]|db[.]documents_count|db[.]ids_count|db[.]marqo[.]search[.]processing_time|db[.]n_results|db[.]operation[.]cost|db[.]payload_count|db[.]query[.]result[.]distance|db[.]query[.]result[.]score|db[.]response[.]returned_rows|db[.]search[.]result[.]distance|db[.]search[.]result[.]score|db[.]vector[.]count|db[.]vector[.]dimension_count|db[.]vector[.]query[.]similarity_threshold|db[.]vector[.]query[.]top_k|function_calls[.]count|gen_ai[.]agent[.]|gen_ai[.]aggregated_usage[.]|gen_ai[.]client[.]|gen_ai[.]compaction[.]|gen_ai[.]conversation[.]|gen_ai[.]cost[.]|gen_ai[.]embeddings[.]dimension[.]|gen_ai[.]eval[.]|gen_ai[.]evaluation[.]score[.]|gen_ai[.]execute_tool[.]duration|gen_ai[.]framework[.]documents[.]|gen_ai[.]framework[.]nodes[.]|gen_ai[.]graph[.]|gen_ai[.]is_streaming|gen_ai[.]memory[.]operation[.]|gen_ai[.]memory[.]record[.]count|gen_ai[.]moderation[.]|gen_ai[.]performance[.]|gen_ai[.]request[.]|gen_ai[.]response[.]|gen_ai[.]retrieval[.]document_count|gen_ai[.]retrieval[.]top_k|gen_ai[.]server[.]|gen_ai[.]streaming[.]|gen_ai[.]team[.]execution[.]|gen_ai[.]token[.]|gen_ai[.]tool[.]execution[.]|gen_ai[.]usage[.]|gen_ai[.]vectordb[.]operation[.]|gen_ai[.]workflow[.]|guard[.]denied|guard[.]latency_ms|guard[.]score|haystack[.]agent[.]hook[.]compaction[.]|haystack[.]agent[.]max_steps|haystack[.]agent[.]step|haystack[.]component[.]visits|haystack[.]pipeline[.]max_runs_per_component|is_final|langsmith[.]metadata[.]langgraph_step|langsmith[.]metadata[.]ls_max_tokens|langsmith[.]metadata[.]ls_temperature|litellm[.]cache_hit|litellm[.]cost[.]|litellm[.]guardrail[.]confidence_score|litellm[.]guardrail[.]duration|litellm[.]guardrail[.]masked_entity_count|litellm[.]guardrail[.]risk_score|litellm[.]preprocessing[.]|litellm[.]request[.]streaming|litellm[.]request[.]tools[.]|litellm[.]saved_cache_cost|litellm[.]usage[.]|lk[.]amd[.]delay|lk[.]amd[.]speech_duration|lk[.]blocking[.]|lk[.]close[.]|lk[.]e2e_latency|lk[.]end_of_turn_delay|lk[.]eou[.]|lk[.]fallback[.]|lk[.]first_frame_delay|lk[.]function_tool[.]is_error|lk[.]generation_count|lk[.]input[.]|lk[.]interrupted|lk[.]interruption[.]|lk[.]is_interruption|lk[.]job[.]|lk[.]keyterms[.]|lk[.]on_user_turn_completed_delay|lk[.]playout[.]|lk[.]pre_connect_audio[.]|lk[.]response[.]|lk[.]retry_count|lk[.]room[.]|lk[.]rpc[.]error_code|lk[.]rpc[.]payload_size|lk[.]rpc[.]response_size|lk[.]shutdown[.]user_initiated|lk[.]speech[.]|lk[.]transcript_confidence|lk[.]transcription_delay|lk[.]tts[.]|llm[.]cost[.]|llm[.]frequency_penalty|llm[.]presence_penalty|llm[.]token_count[.]|llm[.]top_k|llm[.]usage[.]|mastra[.]agent_run[.]max_steps|mastra[.]model_step[.]is_continued|mastra[.]model_step[.]step_index|mastra[.]rag_embedding[.]dimensions|mastra[.]rag_embedding[.]input_count|mastra[.]workflow_conditional[.]condition_count|mastra[.]workflow_loop[.]iteration|mastra[.]workflow_loop[.]total_iterations|mastra[.]workflow_parallel[.]branch_count|mastra[.]workflow_sleep[.]duration_ms|mastra[.]workflow_wait_event[.]wait_duration_ms|mcp[.]client[.]operation[.]duration|metrics[.]audio_seconds|metrics[.]character_count|metrics[.]ttfb|pinecone[.]query[.]top_k|pydantic_ai[.]cache[.]|pydantic_ai[.]decision[.]usage[.]|pydantic_ai[.]model_request[.]|pydantic_ai[.]output[.]retry[.]|pydantic_ai[.]tool[.]retry[.]|retry_attempts|stt[.]incomplete|tool[.]current_usage_count|tool[.]max_usage_count|tool[.]result_as_answer|tool[.]run_attempts|tool_count|tools[.]count|tts[.]interrupted|turn[.]duration_seconds|turn[.]ended_by_conversation_end|turn[.]number|turn[.]user_bot_latency_seconds|turn[.]was_interrupted|vad_enabled)|(?:^|\\.)(?:usage|token_count)\\.|_tokens$$")
          - >-
            delete_matching_keys(span.cache["numbers"],
            "^(?:agent[.]backstory|agent[.]goal|agno[.]workflow[.]description|all_messages_events|anthropic[.]tool_result[.]|crew_agents|crew_inputs|crew_tasks|crewai[.]|embedding[.]embeddings|embedding[.]invocation_parameters|events|final_result|flow_inputs|formatted_description|formatted_expected_output|gcp[.]vertex[.]agent[.]data|gcp[.]vertex[.]agent[.]llm_request|gcp[.]vertex[.]agent[.]llm_response|gcp[.]vertex[.]agent[.]tool_call_args|gcp[.]vertex[.]agent[.]tool_response|gen_ai[.]agent[.]description|gen_ai[.]agent[.]tools|gen_ai[.]completion|gen_ai[.]decision[.]|gen_ai[.]evaluation[.]explanation|gen_ai[.]event[.]content|gen_ai[.]headers|gen_ai[.]input[.]|gen_ai[.]memory[.]query|gen_ai[.]memory[.]records|gen_ai[.]output[.]messages|gen_ai[.]prompt|gen_ai[.]request[.]speech[.]prompt|gen_ai[.]request[.]stop_sequences|gen_ai[.]request[.]structured_output_schema|gen_ai[.]request[.]user|gen_ai[.]response[.]audio[.]text|gen_ai[.]retrieval[.]documents|gen_ai[.]retrieval[.]query|gen_ai[.]skill[.]description|gen_ai[.]system_instructions|gen_ai[.]task[.]input|gen_ai[.]task[.]output|gen_ai[.]tool[.]call[.]arguments|gen_ai[.]tool[.]call[.]result|gen_ai[.]tool[.]definitions|gen_ai[.]tool[.]description|gen_ai[.]tool[.]json_schema|gen_ai[.]workflow[.]input|gen_ai[.]workflow[.]output|haystack[.]agent[.]step[.]|input[.]documents|input[.]images|input[.]value|langfuse[.]experiment[.]item[.]expected_output|langfuse[.]observation[.]input|langfuse[.]observation[.]model[.]parameters|langfuse[.]observation[.]output|langfuse[.]observation[.]status_message|langfuse[.]trace[.]input|langfuse[.]trace[.]output|lk[.]pii[.]|lk[.]response[.]function_calls|lk[.]response[.]text|llm[.]choices|llm[.]function_call|llm[.]headers|llm[.]input_messages|llm[.]invocation_parameters|llm[.]output_messages|llm[.]prompt_template[.]template|llm[.]prompt_template[.]variables|llm[.]prompts|llm[.]request[.]functions|llm[.]tools|logfire[.]json_schema|logfire[.]logging_args|logfire[.]msg|mcp[.]request[.]argument|mcp[.]response[.]value|metadata|model_request_parameters|openai[.]agent[.]handoffs|output[.]documents|output[.]images|output[.]value|pydantic_ai[.]all_messages|pydantic_ai[.]capabilities|pydantic_ai[.]instructions|pydantic_ai[.]tool[.]deferral[.]metadata|pydantic_ai[.]toolsets|request_data|reranker[.]input_documents|reranker[.]output_documents|reranker[.]query|response_data|retrieval[.]documents|smolagents[.]additional_args|smolagents[.]managed_agents|smolagents[.]task|system_prompt|task_description|task_expected_output|task_name|tool[.]arguments|tool[.]description|tool[.]json_schema|tool[.]parameters|tool[.]task_name|tool_arguments|tool_call[.]|tool_response|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]template|workflow[.]definition|workflow[.]description)")
          - keep_matching_keys(span.cache["scores"], "\\.\\d+\\.(?:document|evaluation|annotation)\\.score$$")
          - merge_maps(span.cache["numbers"], span.cache["scores"], "insert")
          - keep_matching_keys(span.cache["numbers"], "^[0-9]{0,2}[A-Za-z_][\\w.:/()-]{0,157}$$")
          - >-
            replace_all_patterns(span.cache["numbers"], "value",
            "(?s)^(?:(-?\\d{1,9}(?:\\.\\d{1,24})?(?:[eE]-\\d{1,2})?)|.*)$$", "$$1")
          - set(span.cache["lines"], ToKeyValueString(span.cache["numbers"], "=", "\n"))
          - replace_pattern(span.cache["lines"], "(?m)=(?:-?[0-9][0-9.e+-]*|true|false)$$", "")
          - keep_keys(span.cache["numbers"], Split(span.cache["lines"], "\n"))
          - merge_maps(span.attributes, span.cache["numbers"], "insert")
          - >-
            set(span.name, Trim(Concat([Coalesce([span.attributes["gen_ai.operation.name"],
            span.attributes["mcp.method.name"], span.attributes["openinference.span.kind"],
            span.attributes["traceloop.span.kind"], span.attributes["langfuse.observation.type"],
            span.attributes["http.request.method"], span.attributes["http.method"], "span"]),
            Coalesce([span.attributes["gen_ai.tool.name"], span.attributes["tool.name"],
            span.attributes["gen_ai.request.model"], span.attributes["llm.model_name"],
            span.attributes["langfuse.observation.model.name"], span.attributes["gen_ai.agent.name"],
            span.attributes["agent.name"], span.attributes["gen_ai.workflow.name"], span.attributes["graph.node.id"],
            span.attributes["traceloop.entity.name"], span.attributes["gen_ai.task.name"],
            span.attributes["gen_ai.data_source.id"], span.attributes["gen_ai.prompt.name"],
            span.attributes["http.route"], ""])], " "))) where not IsMatch(span.name,
            "^(?:(?i:(?:[(]merged[)]|ack|agent|api|autogen|call|chat|chat[.]completions|completion|completions|create|create_agent|delete|edge_group[.]process|embeddings|execute_task|execute_tool|executor[.]process|function|generate_content|get|handoff|invoke_agent|invoke_workflow|model|output|patch|plan|post|process|publish|put|request|response|responses|retrieval|run|running|send|step|stream|streaming|task|text_completion|to|tool|tools|turn|with|workflow))
            )*[0-9]{0,2}[A-Za-z_][\\w.:/()-]{0,157}(?:
            (?i:(?:[(]merged[)]|ack|agent|api|autogen|call|chat|chat[.]completions|completion|completions|create|create_agent|delete|edge_group[.]process|embeddings|execute_task|execute_tool|executor[.]process|function|generate_content|get|handoff|invoke_agent|invoke_workflow|model|output|patch|plan|post|process|publish|put|request|response|responses|retrieval|run|running|send|step|stream|streaming|task|text_completion|to|tool|tools|turn|with|workflow)))?$$")
    log_statements:
      - conditions:
          - >-
            log.event_name != "agent_capture.record" and (IsMatch(scope.name,
            "^(?:[@]arizeai/openinference-instrumentation-langchain|[@]arizeai/openinference-instrumentation-openai-agents|[@]mastra/otel-bridge|[@]mastra/otel-exporter|LiteLLM|a2a|a2a-python-sdk|agent_capture[.]manual|agent_framework|agent_runtime[.]core|agent_runtime[.]events|agno|agno-team|agno-workflow|anthropic|any_agent|autogen|autogen-core|autogen_agentchat|autogen_core|autogen_ext|beeai_framework|com[.]anthropic[.]sdk|com[.]google[.]adk|crewai|crewai_tools|dspy|fastmcp|gcp[.]vertex[.]agent|gen_ai|google[.]adk|google[.]genai|google_adk|google_genai|haystack|haystack_experimental|haystack_integrations|in_process_runtime|langchain|langchain_anthropic|langchain_community|langchain_core|langchain_openai|langfuse|langfuse-sdk|langgraph|langsmith|litellm|livekit|livekit-agents|llama_index|logfire[.]anthropic|logfire[.]claude_agent_sdk|logfire[.]mcp|logfire[.]openai|logfire[.]openai_agents|mcp|mcp-python-sdk|mlflow|openai|openinference|openinference[.]instrumentation[.]agno|openinference[.]instrumentation[.]autogen_agentchat|openinference[.]instrumentation[.]beeai|openinference[.]instrumentation[.]crewai|openinference[.]instrumentation[.]dspy|openinference[.]instrumentation[.]google_adk|openinference[.]instrumentation[.]langchain|openinference[.]instrumentation[.]llama_index|openinference[.]instrumentation[.]openai_agents|openinference[.]instrumentation[.]smolagents|openlit|openlit[.]instrumentation[.]langchain|openlit[.]instrumentation[.]langgraph|opentelemetry[.]instrumentation[.]agno|opentelemetry[.]instrumentation[.]alephalpha|opentelemetry[.]instrumentation[.]anthropic|opentelemetry[.]instrumentation[.]bedrock|opentelemetry[.]instrumentation[.]botocore[.]bedrock-runtime|opentelemetry[.]instrumentation[.]chromadb|opentelemetry[.]instrumentation[.]cohere|opentelemetry[.]instrumentation[.]crewai|opentelemetry[.]instrumentation[.]genai|opentelemetry[.]instrumentation[.]genai[.]langchain|opentelemetry[.]instrumentation[.]genai[.]openai_agents|opentelemetry[.]instrumentation[.]google_genai|opentelemetry[.]instrumentation[.]google_generativeai|opentelemetry[.]instrumentation[.]groq|opentelemetry[.]instrumentation[.]haystack|opentelemetry[.]instrumentation[.]lancedb|opentelemetry[.]instrumentation[.]langchain|opentelemetry[.]instrumentation[.]llamaindex|opentelemetry[.]instrumentation[.]marqo|opentelemetry[.]instrumentation[.]mcp|opentelemetry[.]instrumentation[.]milvus|opentelemetry[.]instrumentation[.]mistralai|opentelemetry[.]instrumentation[.]ollama|opentelemetry[.]instrumentation[.]openai|opentelemetry[.]instrumentation[.]openai_agents|opentelemetry[.]instrumentation[.]openai_agents_v2|opentelemetry[.]instrumentation[.]openai_v2|opentelemetry[.]instrumentation[.]pinecone|opentelemetry[.]instrumentation[.]qdrant|opentelemetry[.]instrumentation[.]replicate|opentelemetry[.]instrumentation[.]sagemaker|opentelemetry[.]instrumentation[.]together|opentelemetry[.]instrumentation[.]transformers|opentelemetry[.]instrumentation[.]vertexai|opentelemetry[.]instrumentation[.]voyageai|opentelemetry[.]instrumentation[.]watsonx|opentelemetry[.]instrumentation[.]weaviate|opentelemetry[.]instrumentation[.]writer|opentelemetry[.]util[.]genai|org[.]springframework[.]ai|pipecat|pydantic-ai|pydantic_ai|semantic_kernel|smolagents|strands|strands_tools|traceloop|workflows[.]runtime|workflows[.]verbose)(?:[.\\s]|$$)")
            or IsMatch(log.event_name,
            "^(?:a2a[.]|ai[.]model[.]provider|ai[.]prompt|ai[.]response[.]|ai[.]stream[.]|ai[.]toolCall[.]|ai[.]usage[.]|embedding[.]|fastmcp[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|haystack[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|langsmith[.]span[.]kind|litellm[.]|lk[.]pii[.]|llm[.]|mastra[.]|mcp[.]|mlflow[.]chat[.]|mlflow[.]chunk[.]|mlflow[.]llm[.]|mlflow[.]spanInputs|mlflow[.]spanOutputs|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|spring[.]ai[.]|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)")
            or IsMatch(Concat(Keys(log.attributes), " "),
            "(?:^|\\s)(?:a2a[.]|ai[.]model[.]provider|ai[.]prompt|ai[.]response[.]|ai[.]stream[.]|ai[.]toolCall[.]|ai[.]usage[.]|embedding[.]|fastmcp[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|haystack[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|langsmith[.]span[.]kind|litellm[.]|lk[.]pii[.]|llm[.]|mastra[.]|mcp[.]|mlflow[.]chat[.]|mlflow[.]chunk[.]|mlflow[.]llm[.]|mlflow[.]spanInputs|mlflow[.]spanOutputs|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|spring[.]ai[.]|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)(?:\\S*(?:[^d\\s]|[^i\\s]d|[^._\\s]id))?(?:\\s|$$)")
            or IsMatch(log.attributes["event.name"],
            "^(?:a2a[.]|ai[.]model[.]provider|ai[.]prompt|ai[.]response[.]|ai[.]stream[.]|ai[.]toolCall[.]|ai[.]usage[.]|embedding[.]|fastmcp[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|haystack[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|langsmith[.]span[.]kind|litellm[.]|lk[.]pii[.]|llm[.]|mastra[.]|mcp[.]|mlflow[.]chat[.]|mlflow[.]chunk[.]|mlflow[.]llm[.]|mlflow[.]spanInputs|mlflow[.]spanOutputs|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|spring[.]ai[.]|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)"))
        statements:
          - set(log.body, "")
          - set(log.cache["yours"], log.attributes)
          - set(log.cache["numbers"], log.attributes)
          - set(log.cache["scores"], log.attributes)
          - >-
            keep_keys(log.attributes, ["CHAT_MESSAGE_INDEX", "a2a.message.id", "a2a.message.reference_task_ids",
            "a2a.method.name", "a2a.protocol.version", "a2a.task.id", "a2a.task.state", "a2a.tenant", "agent.name",
            "agent_capture.guarded", "agent_capture.status", "agent_framework.function.name", "agent_id", "agent_key",
            "agent_name", "agno.agent", "agno.agent.id", "agno.run.id", "agno.step.type", "agno.team", "agno.team.id",
            "agno.tools", "agno.workflow.id", "agno.workflow.steps_count", "ai.model.id", "ai.model.provider",
            "ai.operationId", "ai.ranking.type", "ai.response.finishReason", "ai.response.id", "ai.response.model",
            "ai.response.timestamp", "ai.schema.name", "ai.settings.output", "ai.telemetry.functionId",
            "ai.toolCall.id", "ai.toolCall.name", "anthropic.environment.id", "anthropic.environment.work.id",
            "anthropic.message.stop_details.category", "anthropic.message.stop_reason", "anthropic.organization.id",
            "anthropic.request.id", "anthropic.request.service_tier", "anthropic.response.service_tier",
            "anthropic.session.environment.id", "anthropic.session.id", "anthropic.session.thread.id",
            "anthropic.thinking.type", "anthropic.toolset.name", "anthropic.workspace.id", "asgi.event.type",
            "aws.bedrock.guardrail.id", "aws.bedrock.knowledge_base.id", "aws.dynamodb.index_name",
            "aws.dynamodb.table_names", "aws.extended_request_id", "aws.kinesis.stream_name", "aws.lambda.invoked_arn",
            "aws.region", "aws.request_id", "aws.s3.bucket", "aws.sns.topic.arn", "aws.sqs.queue.url", "az.namespace",
            "az.service_request_id", "azure.resource_provider.namespace", "azure.service.request.id",
            "build.error.type", "celery.action", "celery.state", "celery.task_name", "client.address", "client.port",
            "cloud.account.id", "cloud.availability_zone", "cloud.platform", "cloud.provider", "cloud.region",
            "cloud.resource_id", "cloudevents.event_id", "cloudevents.event_spec_version", "cloudevents.event_type",
            "code.column", "code.column.number", "code.file.path", "code.filepath", "code.function",
            "code.function.name", "code.line.number", "code.lineno", "code.namespace", "container.id", "container.name",
            "conversation.id", "conversation.type", "crew_id", "crew_key", "crewai.agent.id", "crewai.agent.role",
            "crewai.crew.id", "crewai.crew.name", "crewai.crew.process", "crewai.task.agent", "crewai.task.id",
            "db.cassandra.consistency_level", "db.cassandra.table", "db.client.connection.pool.name",
            "db.collection.name", "db.cosmosdb.container", "db.cosmosdb.operation_type",
            "db.elasticsearch.cluster.name", "db.instance.id", "db.mongodb.collection", "db.mssql.instance_name",
            "db.name", "db.namespace", "db.operation", "db.operation.batch.size", "db.operation.name",
            "db.operation.status", "db.redis.database_index", "db.response.returned_rows", "db.response.status_code",
            "db.sdk.version", "db.search.similarity_metric", "db.sql.table", "db.stored_procedure.name", "db.system",
            "db.system.name", "db.user", "decision.model_name", "decision.provider", "decision.request.model_name",
            "decision.response.model_name", "decision.system", "deployment.environment", "deployment.environment.name",
            "destination.address", "destination.port", "dns.question.name", "edge_group.delivered",
            "edge_group.delivery_status", "edge_group.id", "edge_group.type", "embedding.model_name", "enduser.id",
            "enduser.pseudo.id", "error.category", "error.domain", "error.llm_provider", "error.type", "event.name",
            "event_loop.cycle_id", "event_loop.parent_cycle_id", "exception.escaped", "exception.type", "executor.id",
            "executor.type", "faas.coldstart", "faas.invocation.id", "faas.invocation_id", "faas.invoked_name",
            "faas.invoked_provider", "faas.invoked_region", "faas.name", "faas.trigger", "faas.version",
            "fastmcp.component.type", "fastmcp.link.kind", "fastmcp.provider.type", "fastmcp.server.name",
            "fastmcp.span.seam", "feature_flag.key", "feature_flag.provider.name", "feature_flag.result.reason",
            "feature_flag.result.variant", "finish_reason", "flow.node.name", "flow.node.type", "flow_id",
            "gcp.vertex.agent.associated_event_ids", "gcp.vertex.agent.event_id", "gcp.vertex.agent.invocation_id",
            "gcp.vertex.agent.session_id", "gen_ai.agent.call.id", "gen_ai.agent.handoff_parent", "gen_ai.agent.id",
            "gen_ai.agent.name", "gen_ai.agent.version", "gen_ai.application_name", "gen_ai.conversation.id",
            "gen_ai.data_source.id", "gen_ai.environment", "gen_ai.evaluation.name", "gen_ai.evaluation.score.label",
            "gen_ai.event.end_time", "gen_ai.event.start_time", "gen_ai.execution.mode", "gen_ai.execution.status",
            "gen_ai.framework.error.class", "gen_ai.framework.error.type", "gen_ai.graph.executed_nodes",
            "gen_ai.graph.nodes", "gen_ai.graph.status", "gen_ai.handoff.from_agent", "gen_ai.handoff.to_agent",
            "gen_ai.main_agent.id", "gen_ai.memory.record.id", "gen_ai.memory.store.id",
            "gen_ai.openai.request.service_tier", "gen_ai.openai.response.service_tier",
            "gen_ai.openai.response.system_fingerprint", "gen_ai.openai.system_fingerprint", "gen_ai.operation.name",
            "gen_ai.output.type", "gen_ai.prompt.name", "gen_ai.prompt.version", "gen_ai.provider.name",
            "gen_ai.request.encoding_formats", "gen_ai.request.model", "gen_ai.request.previous_response.id",
            "gen_ai.request.reasoning.level", "gen_ai.request.reasoning_effort", "gen_ai.response.finish_reason",
            "gen_ai.response.finish_reasons", "gen_ai.response.id", "gen_ai.response.model",
            "gen_ai.response.reasoning_effort", "gen_ai.response.status", "gen_ai.sdk.version", "gen_ai.skill.name",
            "gen_ai.system", "gen_ai.task.id", "gen_ai.task.kind", "gen_ai.task.name", "gen_ai.task.parent.id",
            "gen_ai.task.status", "gen_ai.team.name", "gen_ai.token.type", "gen_ai.tool.call.id", "gen_ai.tool.name",
            "gen_ai.tool.status", "gen_ai.tool.type", "gen_ai.tool.version", "gen_ai.tool_call.id",
            "gen_ai.usage.input_token_details", "gen_ai.usage.output_token_details", "gen_ai.workflow.edges",
            "gen_ai.workflow.name", "gen_ai.workflow.nodes", "graph.node.id", "graph.node.name", "graph.node.parent_id",
            "graphql.operation.name", "graphql.operation.type", "guard.action", "guard.name", "guard.phase",
            "guard.validator", "guard.verdict", "guardrail_cost", "guardrail_mode", "guardrail_name",
            "guardrail_status", "haystack.agent.exit_conditions", "haystack.agent.hook.compaction.strategy",
            "haystack.agent.hook.human_in_the_loop.strategy.decision",
            "haystack.agent.hook.human_in_the_loop.strategy.type", "haystack.agent.hook.name",
            "haystack.agent.hook.point", "haystack.agent.hook.type", "haystack.component.fully_qualified_type",
            "haystack.component.name", "haystack.component.type", "haystack.pipeline.execution_mode",
            "haystack.tool.call.id", "haystack.tool.error", "haystack.tool.name", "host.id", "host.name",
            "http.client_ip", "http.flavor", "http.host", "http.method", "http.request.body.size",
            "http.request.method", "http.request.method_original", "http.request.resend_count", "http.request.size",
            "http.request_content_length", "http.response.body.size", "http.response.size", "http.response.status_code",
            "http.response_content_length", "http.route", "http.scheme", "http.server_name", "http.status_code",
            "http.status_text", "http.user_agent", "input.mime_type", "jsonrpc.protocol.version", "jsonrpc.request.id",
            "k8s.cluster.name", "k8s.namespace.name", "k8s.pod.name", "langfuse.environment",
            "langfuse.experiment.dataset.id", "langfuse.experiment.id", "langfuse.experiment.item.id",
            "langfuse.experiment.item.root_observation_id", "langfuse.experiment.name", "langfuse.internal.as_root",
            "langfuse.internal.is_app_root", "langfuse.observation.completion_start_time",
            "langfuse.observation.cost_details", "langfuse.observation.level", "langfuse.observation.model.name",
            "langfuse.observation.prompt.name", "langfuse.observation.prompt.version", "langfuse.observation.type",
            "langfuse.observation.usage_details", "langfuse.release", "langfuse.session.id", "langfuse.trace.name",
            "langfuse.trace.public", "langfuse.user.id", "langfuse.version", "langsmith.metadata.langgraph_node",
            "langsmith.metadata.lc_agent_name", "langsmith.metadata.ls_integration", "langsmith.metadata.ls_model_name",
            "langsmith.metadata.ls_model_type", "langsmith.metadata.ls_provider", "langsmith.metadata.ls_run_status",
            "langsmith.metadata.usage_metadata", "langsmith.span.kind", "langsmith.trace.session_id",
            "langsmith.trace.session_name", "litellm.api_key.hash", "litellm.call_id", "litellm.call_type",
            "litellm.guardrail.action", "litellm.guardrail.id", "litellm.guardrail.mode", "litellm.guardrail.name",
            "litellm.guardrail.provider", "litellm.guardrail.status", "litellm.mcp.server.name", "litellm.model_group",
            "litellm.provider.error.code", "litellm.provider.error.llm_provider", "litellm.provider.model",
            "litellm.request.route", "litellm.service.call_type", "litellm.service.name", "litellm.team.alias",
            "litellm.team.id", "litellm.usage.provider_status", "lk.agent_label", "lk.agent_name", "lk.amd.category",
            "lk.blocking.severity", "lk.callback.name", "lk.close_reason", "lk.cloud_agent_id", "lk.connection_state",
            "lk.deployment_id", "lk.disconnect_reason", "lk.dispatch_id", "lk.eou.language", "lk.eou.outcome",
            "lk.eou.source", "lk.fallback.label", "lk.function_tool.id", "lk.function_tool.name", "lk.function_tools",
            "lk.generation_id", "lk.input.base_span_id", "lk.interruption.source", "lk.job.agent_id",
            "lk.job.worker_id", "lk.job_id", "lk.llm_metrics", "lk.new_state", "lk.old_state",
            "lk.parent_generation_id", "lk.participant_id", "lk.participant_kind", "lk.previous_agent_label",
            "lk.provider_request_ids", "lk.provider_tools", "lk.realtime_model_metrics", "lk.room_sid",
            "lk.rpc.request_id", "lk.speech_id", "lk.tool_sets", "lk.track_sid", "lk.track_source", "lk.tts.label",
            "lk.tts_metrics", "llm.anthropic.usage", "llm.azure.usage", "llm.finish_reason", "llm.is_streaming",
            "llm.model_name", "llm.openai.usage", "llm.prompt_template.version", "llm.provider",
            "llm.request.model_name", "llm.request.type", "llm.response.finish_reason", "llm.response.model_name",
            "llm.response.stop_reason", "llm.system", "log.iostream", "log.record.uid", "logfire.level_num",
            "logfire.logger_name", "logfire.metrics", "logfire.pending_parent_id", "logfire.sample_rate",
            "logfire.span_type", "mastra.completion_start_time", "mastra.log.category", "mastra.log.domain",
            "mastra.log.errorId", "mastra.mcp_server_request.server_name", "mastra.mcp_tool_call.server_name",
            "mastra.mcp_tool_call.server_version", "mastra.metadata.runId", "mastra.span.type",
            "mastra.workflow_loop.loop_type", "mastra.workflow_run.status", "mastra.workflow_step.status",
            "mastra.workflow_step.step_id", "mcp.method.name", "mcp.protocol.version", "mcp.session.id",
            "message.destination_executor_id", "message.id", "message.payload_type", "message.source_id",
            "message.target_id", "message.type", "messaging.batch.message_count", "messaging.client.id",
            "messaging.client_id", "messaging.consumer.group.name", "messaging.destination",
            "messaging.destination.kind", "messaging.destination.name", "messaging.destination.partition.id",
            "messaging.destination.subscription.name", "messaging.destination.template",
            "messaging.kafka.consumer.group", "messaging.kafka.offset", "messaging.message.body.size",
            "messaging.message.conversation_id", "messaging.message.id", "messaging.message.type",
            "messaging.operation", "messaging.operation.name", "messaging.operation.type", "messaging.system",
            "metadata.usage_object", "metadata.user_api_key_hash", "metadata.user_api_key_org_id",
            "metadata.user_api_key_team_alias", "metadata.user_api_key_team_id", "mlflow.chat.tokenUsage",
            "mlflow.experimentId", "mlflow.gateway.linkedTraceId", "mlflow.llm.cost", "mlflow.llm.model",
            "mlflow.llm.provider", "mlflow.llm.region", "mlflow.message.format", "mlflow.spanFunctionName",
            "mlflow.spanLogLevel", "mlflow.spanStartTimeNs", "mlflow.spanType", "mlflow.traceRequestId", "model_name",
            "net.host.ip", "net.host.name", "net.host.port", "net.peer.ip", "net.peer.name", "net.peer.port",
            "net.protocol.name", "net.protocol.version", "net.sock.family", "net.sock.host.addr", "net.sock.host.port",
            "net.sock.peer.addr", "net.sock.peer.name", "net.sock.peer.port", "net.transport",
            "network.connection.type", "network.local.address", "network.local.port", "network.peer.address",
            "network.peer.port", "network.protocol.name", "network.protocol.version", "network.transport",
            "network.type", "openai.api.type", "openai.request.service_tier", "openai.response.service_tier",
            "openai.response.system_fingerprint", "openinference.project.name", "openinference.span.kind",
            "openlit.agent.version_hash", "operation.cost", "operation.name", "otel.event.name", "otel.library.name",
            "otel.library.version", "otel.scope.name", "otel.scope.version", "otel.status_code", "output.mime_type",
            "peer.service", "process.executable.name", "process.exit.code", "process.pid", "prompt.id", "prompt.vendor",
            "pydantic_ai.new_message_index", "pydantic_ai.root_conversation_id", "pydantic_ai.tool.deferral.name",
            "pydantic_ai.tool.failure_stage", "recipient_agent_class", "recipient_agent_type", "reranker.model_name",
            "reranker.top_k", "resource.name", "response.id", "rpc.connect_rpc.error_code", "rpc.grpc.status_code",
            "rpc.jsonrpc.error_code", "rpc.jsonrpc.request_id", "rpc.jsonrpc.version", "rpc.message.id",
            "rpc.message.type", "rpc.method", "rpc.response.status_code", "rpc.service", "rpc.status_code",
            "rpc.system", "rpc.system.name", "sender_agent_class", "sender_agent_type", "server.address", "server.port",
            "service.instance.id", "service.name", "service.namespace", "service.operation", "service.peer.name",
            "service.version", "session.id", "session.previous_id", "sk.available_functions", "smolagents.max_steps",
            "smolagents.tools_names", "source.address", "source.port", "spring.ai.advisor.name",
            "spring.ai.advisor.order", "spring.ai.chat.client.advisors", "spring.ai.chat.client.conversation.id",
            "spring.ai.chat.client.stream", "spring.ai.chat.client.tool.names", "spring.ai.kind",
            "spring.ai.model.request.tool.names", "spring.ai.tool.call.id", "spring.ai.tool.definition.name",
            "spring.ai.tool.type", "strands.cancellation.type", "task_id", "task_key", "thread.id", "thread.name",
            "tls.cipher", "tls.established", "tls.protocol.name", "tls.protocol.version", "tool.id", "tool.name",
            "traceloop.entity.name", "traceloop.entity.path", "traceloop.entity.version", "traceloop.prompt.key",
            "traceloop.prompt.version", "traceloop.span.kind", "traceloop.workflow.name", "turn.type", "url.domain",
            "url.port", "url.scheme", "url.template", "user.hash", "user.id", "user_agent.name", "user_agent.original",
            "user_agent.version", "voice_id", "workflow.id", "workflow.name", "workflow_builder.name"])
          - >-
            set(log.attributes["error.type"], "_OTHER") where log.attributes["error.type"] != nil and not
            IsDouble(log.attributes["error.type"]) and not IsMatch(log.attributes["error.type"], "^(?:(<class
            ')?[\\w.:/<>$$-]{1,200}('>)?)?$$")
          - >-
            set(log.attributes["exception.type"], "_OTHER") where log.attributes["exception.type"] != nil and not
            IsDouble(log.attributes["exception.type"]) and not IsMatch(log.attributes["exception.type"], "^(?:(<class
            ')?[\\w.:/<>$$-]{1,200}('>)?)?$$")
          - keep_matching_keys(log.cache["yours"], "^(?:${env:KEEP_ATTRIBUTES:-})$$")
          - merge_maps(log.attributes, log.cache["yours"], "insert")
          - >-
            keep_matching_keys(log.cache["numbers"],
            "^(?:adk[.]experimental[.]|agent_framework[.]function[.]invocation[.]|ai[.]response[.]avg|ai[.]response[.]msTo|ai[.]settings[.]frequencyPenalty|ai[.]settings[.]maxOutputTokens|ai[.]settings[.]maxRetries|ai[.]settings[.]presencePenalty|ai[.]settings[.]temperature|ai[.]settings[.]topK|ai[.]settings[.]topP|ai[.]stream[.]|ai[.]usage[.]|anthropic[.]content[.]truncated|anthropic[.]message[.]|anthropic[.]thinking[.]|anthropic[.]usage[.]|audio[.]data_size_bytes|db[.]client[.]|db[.]documents_count|db[.]ids_count|db[.]marqo[.]search[.]processing_time|db[.]n_results|db[.]operation[.]cost|db[.]payload_count|db[.]query[.]result[.]distance|db[.]query[.]result[.]score|db[.]response[.]returned_rows|db[.]search[.]result[.]distance|db[.]search[.]result[.]score|db[.]vector[.]count|db[.]vector[.]dimension_count|db[.]vector[.]query[.]similarity_threshold|db[.]vector[.]query[.]top_k|function_calls[.]count|gen_ai[.]agent[.]|gen_ai[.]aggregated_usage[.]|gen_ai[.]client[.]|gen_ai[.]compaction[.]|gen_ai[.]conversation[.]|gen_ai[.]cost[.]|gen_ai[.]embeddings[.]dimension[.]|gen_ai[.]eval[.]|gen_ai[.]evaluation[.]score[.]|gen_ai[.]execute_tool[.]duration|gen_ai[.]framework[.]documents[.]|gen_ai[.]framework[.]nodes[.]|gen_ai[.]graph[.]|gen_ai[.]is_streaming|gen_ai[.]memory[.]operation[.]|gen_ai[.]memory[.]record[.]count|gen_ai[.]moderation[.]|gen_ai[.]performance[.]|gen_ai[.]request[.]|gen_ai[.]response[.]|gen_ai[.]retrieval[.]document_count|gen_ai[.]retrieval[.]top_k|gen_ai[.]server[.]|gen_ai[.]streaming[.]|gen_ai[.]team[.]execution[.]|gen_ai[.]token[.]|gen_ai[.]tool[.]execution[.]|gen_ai[.]usage[.]|gen_ai[.]vectordb[.]operation[.]|gen_ai[.]workflow[.]|guard[.]denied|guard[.]latency_ms|guard[.]score|haystack[.]agent[.]hook[.]compaction[.]|haystack[.]agent[.]max_steps|haystack[.]agent[.]step|haystack[.]component[.]visits|haystack[.]pipeline[.]max_runs_per_component|is_final|langsmith[.]metadata[.]langgraph_step|langsmith[.]metadata[.]ls_max_tokens|langsmith[.]metadata[.]ls_temperature|litellm[.]cache_hit|litellm[.]cost[.]|litellm[.]guardrail[.]confidence_score|litellm[.]guardrail[.]duration|litellm[.]guardrail[.]masked_entity_count|litellm[.]guardrail[.]risk_score|litellm[.]preprocessing[.]|litellm[.]request[.]streaming|litellm[.]request[.]tools[.]|litellm[.]saved_cache_cost|litellm[.]usage[.]|lk[.]amd[.]delay|lk[.]amd[.]speech_duration|lk[.]blocking[.]|lk[.]close[.]|lk[.]e2e_latency|lk[.]end_of_turn_delay|lk[.]eou[.]|lk[.]fallback[.]|lk[.]first_frame_delay|lk[.]function_tool[.]is_error|lk[.]generation_count|lk[.]input[.]|lk[.]interrupted|lk[.]interruption[.]|lk[.]is_interruption|lk[.]job[.]|lk[.]keyterms[.]|lk[.]on_user_turn_completed_delay|lk[.]playout[.]|lk[.]pre_connect_audio[.]|lk[.]response[.]|lk[.]retry_count|lk[.]room[.]|lk[.]rpc[.]error_code|lk[.]rpc[.]payload_size|lk[.]rpc[.]response_size|lk[.]shutdown[.]user_initiated|lk[.]speech[.]|lk[.]transcript_confidence|lk[.]transcription_delay|lk[.]tts[.]|llm[.]cost[.]|llm[.]frequency_penalty|llm[.]presence_penalty|llm[.]token_count[.]|llm[.]top_k|llm[.]usage[.]|mastra[.]agent_run[.]max_steps|mastra[.]model_step[.]is_continued|mastra[.]model_step[.]step_index|mastra[.]rag_embedding[.]dimensions|mastra[.]rag_embedding[.]input_count|mastra[.]workflow_conditional[.]condition_count|mastra[.]workflow_loop[.]iteration|mastra[.]workflow_loop[.]total_iterations|mastra[.]workflow_parallel[.]branch_count|mastra[.]workflow_sleep[.]duration_ms|mastra[.]workflow_wait_event[.]wait_duration_ms|mcp[.]client[.]operation[.]duration|metrics[.]audio_seconds|metrics[.]character_count|metrics[.]ttfb|pinecone[.]query[.]top_k|pydantic_ai[.]cache[.]|pydantic_ai[.]decision[.]usage[.]|pydantic_ai[.]model_request[.]|pydantic_ai[.]output[.]retry[.]|pydantic_ai[.]tool[.]retry[.]|retry_attempts|stt[.]incomplete|tool[.]current_usage_count|tool[.]max_usage_count|tool[.]result_as_answer|tool[.]run_attempts|tool_count|tools[.]count|tts[.]interrupted|turn[.]duration_seconds|turn[.]ended_by_conversation_end|turn[.]number|turn[.]user_bot_latency_seconds|turn[.]was_interrupted|vad_enabled)|(?:^|\\.)(?:usage|token_count)\\.|_tokens$$")
          - >-
            delete_matching_keys(log.cache["numbers"],
            "^(?:agent[.]backstory|agent[.]goal|agno[.]workflow[.]description|all_messages_events|anthropic[.]tool_result[.]|crew_agents|crew_inputs|crew_tasks|crewai[.]|embedding[.]embeddings|embedding[.]invocation_parameters|events|final_result|flow_inputs|formatted_description|formatted_expected_output|gcp[.]vertex[.]agent[.]data|gcp[.]vertex[.]agent[.]llm_request|gcp[.]vertex[.]agent[.]llm_response|gcp[.]vertex[.]agent[.]tool_call_args|gcp[.]vertex[.]agent[.]tool_response|gen_ai[.]agent[.]description|gen_ai[.]agent[.]tools|gen_ai[.]completion|gen_ai[.]decision[.]|gen_ai[.]evaluation[.]explanation|gen_ai[.]event[.]content|gen_ai[.]headers|gen_ai[.]input[.]|gen_ai[.]memory[.]query|gen_ai[.]memory[.]records|gen_ai[.]output[.]messages|gen_ai[.]prompt|gen_ai[.]request[.]speech[.]prompt|gen_ai[.]request[.]stop_sequences|gen_ai[.]request[.]structured_output_schema|gen_ai[.]request[.]user|gen_ai[.]response[.]audio[.]text|gen_ai[.]retrieval[.]documents|gen_ai[.]retrieval[.]query|gen_ai[.]skill[.]description|gen_ai[.]system_instructions|gen_ai[.]task[.]input|gen_ai[.]task[.]output|gen_ai[.]tool[.]call[.]arguments|gen_ai[.]tool[.]call[.]result|gen_ai[.]tool[.]definitions|gen_ai[.]tool[.]description|gen_ai[.]tool[.]json_schema|gen_ai[.]workflow[.]input|gen_ai[.]workflow[.]output|haystack[.]agent[.]step[.]|input[.]documents|input[.]images|input[.]value|langfuse[.]experiment[.]item[.]expected_output|langfuse[.]observation[.]input|langfuse[.]observation[.]model[.]parameters|langfuse[.]observation[.]output|langfuse[.]observation[.]status_message|langfuse[.]trace[.]input|langfuse[.]trace[.]output|lk[.]pii[.]|lk[.]response[.]function_calls|lk[.]response[.]text|llm[.]choices|llm[.]function_call|llm[.]headers|llm[.]input_messages|llm[.]invocation_parameters|llm[.]output_messages|llm[.]prompt_template[.]template|llm[.]prompt_template[.]variables|llm[.]prompts|llm[.]request[.]functions|llm[.]tools|logfire[.]json_schema|logfire[.]logging_args|logfire[.]msg|mcp[.]request[.]argument|mcp[.]response[.]value|metadata|model_request_parameters|openai[.]agent[.]handoffs|output[.]documents|output[.]images|output[.]value|pydantic_ai[.]all_messages|pydantic_ai[.]capabilities|pydantic_ai[.]instructions|pydantic_ai[.]tool[.]deferral[.]metadata|pydantic_ai[.]toolsets|request_data|reranker[.]input_documents|reranker[.]output_documents|reranker[.]query|response_data|retrieval[.]documents|smolagents[.]additional_args|smolagents[.]managed_agents|smolagents[.]task|system_prompt|task_description|task_expected_output|task_name|tool[.]arguments|tool[.]description|tool[.]json_schema|tool[.]parameters|tool[.]task_name|tool_arguments|tool_call[.]|tool_response|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]template|workflow[.]definition|workflow[.]description)")
          - keep_matching_keys(log.cache["scores"], "\\.\\d+\\.(?:document|evaluation|annotation)\\.score$$")
          - merge_maps(log.cache["numbers"], log.cache["scores"], "insert")
          - keep_matching_keys(log.cache["numbers"], "^[0-9]{0,2}[A-Za-z_][\\w.:/()-]{0,157}$$")
          - >-
            replace_all_patterns(log.cache["numbers"], "value",
            "(?s)^(?:(-?\\d{1,9}(?:\\.\\d{1,24})?(?:[eE]-\\d{1,2})?)|.*)$$", "$$1")
          - set(log.cache["lines"], ToKeyValueString(log.cache["numbers"], "=", "\n"))
          - replace_pattern(log.cache["lines"], "(?m)=(?:-?[0-9][0-9.e+-]*|true|false)$$", "")
          - keep_keys(log.cache["numbers"], Split(log.cache["lines"], "\n"))
          - merge_maps(log.attributes, log.cache["numbers"], "insert")
          - >-
            set(log.event_name, "event") where not IsMatch(log.event_name,
            "^(?:[0-9]{0,2}[A-Za-z_][\\w.:/()-]{0,157})?$$")

  # A provider's error quotes the prompt, and passes through spans that a Collector cannot tell from any others.
  # So this removes error text from every span and every log record's attributes.
  transform/strip_error_text:
    error_mode: ignore
    trace_statements:
      - statements:
          - set(span.status.message, "")
          - >-
            delete_matching_keys(span.attributes,
            "^(?:error[.]message|error[.]msg|error[.]stack|exception[.]logfire[.]data|exception[.]message|exception[.]stacktrace|feature_flag[.]error[.]message|feature_flag[.]evaluation[.]error[.]message|otel[.]status_description|rpc[.]jsonrpc[.]error_message)$$")
      - statements:
          - >-
            delete_matching_keys(spanevent.attributes,
            "^(?:error[.]message|error[.]msg|error[.]stack|exception[.]logfire[.]data|exception[.]message|exception[.]stacktrace|feature_flag[.]error[.]message|feature_flag[.]evaluation[.]error[.]message|otel[.]status_description|rpc[.]jsonrpc[.]error_message)$$")
    log_statements:
      - statements:
          - >-
            delete_matching_keys(log.attributes,
            "^(?:error[.]message|error[.]msg|error[.]stack|exception[.]logfire[.]data|exception[.]message|exception[.]stacktrace|feature_flag[.]error[.]message|feature_flag[.]evaluation[.]error[.]message|otel[.]status_description|rpc[.]jsonrpc[.]error_message)$$")
