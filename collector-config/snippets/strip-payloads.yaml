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
            "^(?:embedding[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|llm[.]|mcp[.]|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)")
      - statements:
          - >-
            set(span.attributes["otelcol.is_ai_span"], true) where IsMatch(scope.name,
            "^(?:LiteLLM|agent_capture[.]manual|agent_framework|agent_runtime[.]core|agent_runtime[.]events|agno|agno-team|agno-workflow|anthropic|autogen|autogen-core|autogen_agentchat|autogen_core|autogen_ext|crewai|crewai_tools|fastmcp|gcp[.]vertex[.]agent|google[.]adk|google[.]genai|google_adk|google_genai|in_process_runtime|langchain|langchain_anthropic|langchain_community|langchain_core|langchain_openai|langfuse|langfuse-sdk|langgraph|litellm|llama_index|logfire[.]anthropic|logfire[.]claude_agent_sdk|logfire[.]mcp|logfire[.]openai|logfire[.]openai_agents|mcp|mcp-python-sdk|openai|openinference|openinference[.]instrumentation[.]agno|openinference[.]instrumentation[.]autogen_agentchat|openinference[.]instrumentation[.]crewai|openinference[.]instrumentation[.]google_adk|openinference[.]instrumentation[.]langchain|openinference[.]instrumentation[.]llama_index|openinference[.]instrumentation[.]openai_agents|openinference[.]instrumentation[.]smolagents|opentelemetry[.]instrumentation[.]agno|opentelemetry[.]instrumentation[.]alephalpha|opentelemetry[.]instrumentation[.]anthropic|opentelemetry[.]instrumentation[.]bedrock|opentelemetry[.]instrumentation[.]chromadb|opentelemetry[.]instrumentation[.]cohere|opentelemetry[.]instrumentation[.]crewai|opentelemetry[.]instrumentation[.]genai|opentelemetry[.]instrumentation[.]genai[.]langchain|opentelemetry[.]instrumentation[.]genai[.]openai_agents|opentelemetry[.]instrumentation[.]google_genai|opentelemetry[.]instrumentation[.]google_generativeai|opentelemetry[.]instrumentation[.]groq|opentelemetry[.]instrumentation[.]haystack|opentelemetry[.]instrumentation[.]lancedb|opentelemetry[.]instrumentation[.]langchain|opentelemetry[.]instrumentation[.]llamaindex|opentelemetry[.]instrumentation[.]marqo|opentelemetry[.]instrumentation[.]mcp|opentelemetry[.]instrumentation[.]milvus|opentelemetry[.]instrumentation[.]mistralai|opentelemetry[.]instrumentation[.]ollama|opentelemetry[.]instrumentation[.]openai|opentelemetry[.]instrumentation[.]openai_agents|opentelemetry[.]instrumentation[.]openai_agents_v2|opentelemetry[.]instrumentation[.]openai_v2|opentelemetry[.]instrumentation[.]pinecone|opentelemetry[.]instrumentation[.]qdrant|opentelemetry[.]instrumentation[.]replicate|opentelemetry[.]instrumentation[.]sagemaker|opentelemetry[.]instrumentation[.]together|opentelemetry[.]instrumentation[.]transformers|opentelemetry[.]instrumentation[.]vertexai|opentelemetry[.]instrumentation[.]voyageai|opentelemetry[.]instrumentation[.]watsonx|opentelemetry[.]instrumentation[.]weaviate|opentelemetry[.]instrumentation[.]writer|opentelemetry[.]util[.]genai|pydantic-ai|pydantic_ai|semantic_kernel|smolagents|strands|strands_tools|traceloop|workflows[.]runtime|workflows[.]verbose)(?:[.\\s]|$$)")
            or IsMatch(Concat(Keys(span.attributes), " "),
            "(?:^|\\s)(?:embedding[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|llm[.]|mcp[.]|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)")
      - conditions: ['span.attributes["otelcol.is_ai_span"] == true']
        statements:
          - keep_keys(spanevent.attributes, ["error.type", "exception.escaped", "exception.type"])
          - >-
            set(spanevent.attributes["error.type"], "_OTHER") where spanevent.attributes["error.type"] != nil and not
            IsDouble(spanevent.attributes["error.type"]) and not IsMatch(spanevent.attributes["error.type"], "^(<class
            ')?[\\w.:/<>$$-]{1,200}('>)?$$")
          - >-
            set(spanevent.attributes["exception.type"], "_OTHER") where spanevent.attributes["exception.type"] != nil
            and not IsDouble(spanevent.attributes["exception.type"]) and not
            IsMatch(spanevent.attributes["exception.type"], "^(<class ')?[\\w.:/<>$$-]{1,200}('>)?$$")
          - set(spanevent.name, "event") where not IsMatch(spanevent.name, "^(?:[A-Za-z_][\\w.:/()-]{0,159})?$$")
      - conditions: ['span.attributes["otelcol.is_ai_span"] == true']
        statements:
          - set(span.status.message, "")
          - set(span.cache["yours"], span.attributes)
          - set(span.cache["numbers"], span.attributes)
          - >-
            keep_keys(span.attributes, ["CHAT_MESSAGE_INDEX", "agent.name", "agent_capture.status",
            "agent_framework.function.name", "agent_id", "agent_key", "agent_name", "agno.agent", "agno.agent.id",
            "agno.run.id", "agno.step.type", "agno.team", "agno.team.id", "agno.tools", "agno.workflow.id",
            "agno.workflow.steps_count", "aws.bedrock.guardrail.id", "aws.bedrock.knowledge_base.id", "aws.request_id",
            "azure.resource_provider.namespace", "build.error.type", "cloud.provider", "cloud.region",
            "code.column.number", "code.file.path", "code.filepath", "code.function", "code.function.name",
            "code.line.number", "code.lineno", "code.namespace", "crew_id", "crew_key", "crewai.agent.id",
            "crewai.agent.role", "crewai.crew.id", "crewai.crew.name", "crewai.crew.process", "crewai.task.agent",
            "crewai.task.id", "db.collection.name", "db.namespace", "db.operation", "db.operation.name", "db.system",
            "db.system.name", "deployment.environment", "deployment.environment.name", "edge_group.delivered",
            "edge_group.delivery_status", "edge_group.id", "edge_group.type", "embedding.model_name", "enduser.id",
            "error.type", "event.name", "event_loop.cycle_id", "event_loop.parent_cycle_id", "exception.escaped",
            "exception.type", "executor.id", "executor.type", "faas.coldstart", "faas.invocation_id", "faas.trigger",
            "finish_reason", "flow.node.name", "flow.node.type", "flow_id", "gcp.vertex.agent.associated_event_ids",
            "gcp.vertex.agent.event_id", "gcp.vertex.agent.invocation_id", "gcp.vertex.agent.session_id",
            "gen_ai.agent.call.id", "gen_ai.agent.handoff_parent", "gen_ai.agent.id", "gen_ai.agent.name",
            "gen_ai.agent.version", "gen_ai.conversation.id", "gen_ai.data_source.id", "gen_ai.evaluation.name",
            "gen_ai.evaluation.score.label", "gen_ai.event.end_time", "gen_ai.event.start_time",
            "gen_ai.handoff.from_agent", "gen_ai.handoff.to_agent", "gen_ai.main_agent.id", "gen_ai.memory.record.id",
            "gen_ai.memory.store.id", "gen_ai.openai.request.service_tier", "gen_ai.openai.response.service_tier",
            "gen_ai.openai.response.system_fingerprint", "gen_ai.operation.name", "gen_ai.output.type",
            "gen_ai.prompt.name", "gen_ai.prompt.version", "gen_ai.provider.name", "gen_ai.request.encoding_formats",
            "gen_ai.request.model", "gen_ai.request.previous_response.id", "gen_ai.request.reasoning.level",
            "gen_ai.request.reasoning_effort", "gen_ai.response.finish_reason", "gen_ai.response.finish_reasons",
            "gen_ai.response.id", "gen_ai.response.model", "gen_ai.response.status", "gen_ai.skill.name",
            "gen_ai.system", "gen_ai.task.id", "gen_ai.task.kind", "gen_ai.task.name", "gen_ai.task.parent.id",
            "gen_ai.task.status", "gen_ai.token.type", "gen_ai.tool.call.id", "gen_ai.tool.name", "gen_ai.tool.status",
            "gen_ai.tool.type", "gen_ai.tool.version", "gen_ai.workflow.edges", "gen_ai.workflow.name",
            "gen_ai.workflow.nodes", "graph.node.id", "graph.node.name", "graph.node.parent_id", "http.method",
            "http.request.body.size", "http.request.method", "http.request.resend_count", "http.response.body.size",
            "http.response.status_code", "http.route", "http.scheme", "http.status_code", "input.mime_type",
            "jsonrpc.protocol.version", "jsonrpc.request.id", "langfuse.environment", "langfuse.experiment.dataset.id",
            "langfuse.experiment.id", "langfuse.experiment.item.id", "langfuse.experiment.item.root_observation_id",
            "langfuse.experiment.name", "langfuse.internal.as_root", "langfuse.internal.is_app_root",
            "langfuse.observation.completion_start_time", "langfuse.observation.cost_details",
            "langfuse.observation.level", "langfuse.observation.model.name", "langfuse.observation.prompt.name",
            "langfuse.observation.prompt.version", "langfuse.observation.type", "langfuse.observation.usage_details",
            "langfuse.release", "langfuse.session.id", "langfuse.trace.name", "langfuse.trace.public",
            "langfuse.user.id", "langfuse.version", "llm.finish_reason", "llm.is_streaming", "llm.model_name",
            "llm.prompt_template.version", "llm.provider", "llm.request.model_name", "llm.request.type",
            "llm.response.finish_reason", "llm.response.model_name", "llm.response.stop_reason", "llm.system",
            "log.record.uid", "logfire.level_num", "logfire.logger_name", "logfire.metrics",
            "logfire.pending_parent_id", "logfire.sample_rate", "logfire.span_type", "mcp.method.name",
            "mcp.protocol.version", "mcp.session.id", "message.destination_executor_id", "message.payload_type",
            "message.source_id", "message.target_id", "message.type", "messaging.consumer.group.name",
            "messaging.destination", "messaging.destination.name", "messaging.message.id", "messaging.message.type",
            "messaging.operation", "messaging.operation.name", "messaging.operation.type", "messaging.system",
            "model_name", "net.peer.name", "net.peer.port", "network.peer.address", "network.peer.port",
            "network.protocol.name", "network.protocol.version", "network.transport", "network.type", "openai.api.type",
            "openai.request.service_tier", "openai.response.service_tier", "openai.response.system_fingerprint",
            "openinference.project.name", "openinference.span.kind", "operation.cost", "otel.status_code",
            "output.mime_type", "peer.service", "prompt.id", "prompt.vendor", "pydantic_ai.new_message_index",
            "pydantic_ai.root_conversation_id", "pydantic_ai.tool.deferral.name", "pydantic_ai.tool.failure_stage",
            "recipient_agent_class", "recipient_agent_type", "reranker.model_name", "reranker.top_k",
            "rpc.grpc.status_code", "rpc.jsonrpc.error_code", "rpc.method", "rpc.response.status_code", "rpc.service",
            "rpc.status_code", "rpc.system", "rpc.system.name", "sender_agent_class", "sender_agent_type",
            "server.address", "server.port", "service.name", "service.version", "session.id", "session.previous_id",
            "sk.available_functions", "smolagents.max_steps", "smolagents.tools_names", "strands.cancellation.type",
            "task_id", "task_key", "thread.id", "thread.name", "tool.id", "tool.name", "traceloop.entity.name",
            "traceloop.entity.path", "traceloop.entity.version", "traceloop.prompt.key", "traceloop.prompt.version",
            "traceloop.span.kind", "traceloop.workflow.name", "url.scheme", "url.template", "user.id", "workflow.id",
            "workflow.name", "workflow_builder.name"])
          - >-
            set(span.attributes["error.type"], "_OTHER") where span.attributes["error.type"] != nil and not
            IsDouble(span.attributes["error.type"]) and not IsMatch(span.attributes["error.type"], "^(<class
            ')?[\\w.:/<>$$-]{1,200}('>)?$$")
          - >-
            set(span.attributes["exception.type"], "_OTHER") where span.attributes["exception.type"] != nil and not
            IsDouble(span.attributes["exception.type"]) and not IsMatch(span.attributes["exception.type"], "^(<class
            ')?[\\w.:/<>$$-]{1,200}('>)?$$")
          - keep_matching_keys(span.cache["yours"], "^(?:${env:KEEP_ATTRIBUTES:-})$$")
          - merge_maps(span.attributes, span.cache["yours"], "insert")
          - >-
            keep_matching_keys(span.cache["numbers"],
            "^(?:adk[.]experimental[.]|agent_framework[.]function[.]invocation[.]|gen_ai[.]agent[.]|gen_ai[.]aggregated_usage[.]|gen_ai[.]client[.]|gen_ai[.]compaction[.]|gen_ai[.]conversation[.]|gen_ai[.]cost[.]|gen_ai[.]embeddings[.]dimension[.]|gen_ai[.]evaluation[.]score[.]|gen_ai[.]is_streaming|gen_ai[.]memory[.]record[.]count|gen_ai[.]request[.]|gen_ai[.]response[.]|gen_ai[.]retrieval[.]top_k|gen_ai[.]server[.]|gen_ai[.]usage[.]|gen_ai[.]workflow[.]|llm[.]cost[.]|llm[.]frequency_penalty|llm[.]presence_penalty|llm[.]token_count[.]|llm[.]top_k|llm[.]usage[.]|pydantic_ai[.]cache[.]|pydantic_ai[.]decision[.]usage[.]|pydantic_ai[.]model_request[.]|pydantic_ai[.]output[.]retry[.]|pydantic_ai[.]tool[.]retry[.]|tool[.]current_usage_count|tool[.]max_usage_count|tool[.]result_as_answer|tool[.]run_attempts)")
          - keep_matching_keys(span.cache["numbers"], "^[A-Za-z_][\\w.:/()-]{0,159}$$")
          - >-
            delete_matching_keys(span.cache["numbers"],
            "^(?:agent[.]backstory|agent[.]goal|agno[.]workflow[.]description|all_messages_events|crew_agents|crew_inputs|crew_tasks|crewai[.]|embedding[.]embeddings|embedding[.]invocation_parameters|events|final_result|flow_inputs|formatted_description|formatted_expected_output|gcp[.]vertex[.]agent[.]data|gcp[.]vertex[.]agent[.]llm_request|gcp[.]vertex[.]agent[.]llm_response|gcp[.]vertex[.]agent[.]tool_call_args|gcp[.]vertex[.]agent[.]tool_response|gen_ai[.]agent[.]description|gen_ai[.]agent[.]tools|gen_ai[.]completion|gen_ai[.]decision[.]|gen_ai[.]evaluation[.]explanation|gen_ai[.]event[.]content|gen_ai[.]headers|gen_ai[.]input[.]|gen_ai[.]memory[.]query|gen_ai[.]memory[.]records|gen_ai[.]output[.]messages|gen_ai[.]prompt|gen_ai[.]request[.]stop_sequences|gen_ai[.]request[.]structured_output_schema|gen_ai[.]request[.]user|gen_ai[.]retrieval[.]documents|gen_ai[.]retrieval[.]query|gen_ai[.]skill[.]description|gen_ai[.]system_instructions|gen_ai[.]task[.]input|gen_ai[.]task[.]output|gen_ai[.]tool[.]call[.]arguments|gen_ai[.]tool[.]call[.]result|gen_ai[.]tool[.]definitions|gen_ai[.]tool[.]description|gen_ai[.]tool[.]json_schema|input[.]documents|input[.]images|input[.]value|langfuse[.]experiment[.]item[.]expected_output|langfuse[.]observation[.]input|langfuse[.]observation[.]model[.]parameters|langfuse[.]observation[.]output|langfuse[.]observation[.]status_message|langfuse[.]trace[.]input|langfuse[.]trace[.]output|llm[.]choices|llm[.]function_call|llm[.]headers|llm[.]input_messages|llm[.]invocation_parameters|llm[.]output_messages|llm[.]prompt_template[.]template|llm[.]prompt_template[.]variables|llm[.]prompts|llm[.]request[.]functions|llm[.]tools|logfire[.]json_schema|logfire[.]logging_args|logfire[.]msg|mcp[.]request[.]argument|mcp[.]response[.]value|metadata|model_request_parameters|openai[.]agent[.]handoffs|output[.]documents|output[.]images|output[.]value|pydantic_ai[.]all_messages|pydantic_ai[.]capabilities|pydantic_ai[.]instructions|pydantic_ai[.]tool[.]deferral[.]metadata|pydantic_ai[.]toolsets|request_data|reranker[.]input_documents|reranker[.]output_documents|reranker[.]query|response_data|retrieval[.]documents|smolagents[.]additional_args|smolagents[.]managed_agents|smolagents[.]task|system_prompt|task_description|task_expected_output|task_name|tool[.]arguments|tool[.]description|tool[.]json_schema|tool[.]parameters|tool[.]task_name|tool_arguments|tool_call[.]|tool_response|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]template|workflow[.]definition|workflow[.]description)")
          - truncate_all(span.cache["numbers"], 0)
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
            )*[A-Za-z_][\\w.:/()-]{0,159}(?:
            (?i:(?:[(]merged[)]|ack|agent|api|autogen|call|chat|chat[.]completions|completion|completions|create|create_agent|delete|edge_group[.]process|embeddings|execute_task|execute_tool|executor[.]process|function|generate_content|get|handoff|invoke_agent|invoke_workflow|model|output|patch|plan|post|process|publish|put|request|response|responses|retrieval|run|running|send|step|stream|streaming|task|text_completion|to|tool|tools|turn|with|workflow)))?$$")
    log_statements:
      - conditions:
          - >-
            log.event_name != "agent_capture.record" and (IsMatch(scope.name,
            "^(?:LiteLLM|agent_capture[.]manual|agent_framework|agent_runtime[.]core|agent_runtime[.]events|agno|agno-team|agno-workflow|anthropic|autogen|autogen-core|autogen_agentchat|autogen_core|autogen_ext|crewai|crewai_tools|fastmcp|gcp[.]vertex[.]agent|google[.]adk|google[.]genai|google_adk|google_genai|in_process_runtime|langchain|langchain_anthropic|langchain_community|langchain_core|langchain_openai|langfuse|langfuse-sdk|langgraph|litellm|llama_index|logfire[.]anthropic|logfire[.]claude_agent_sdk|logfire[.]mcp|logfire[.]openai|logfire[.]openai_agents|mcp|mcp-python-sdk|openai|openinference|openinference[.]instrumentation[.]agno|openinference[.]instrumentation[.]autogen_agentchat|openinference[.]instrumentation[.]crewai|openinference[.]instrumentation[.]google_adk|openinference[.]instrumentation[.]langchain|openinference[.]instrumentation[.]llama_index|openinference[.]instrumentation[.]openai_agents|openinference[.]instrumentation[.]smolagents|opentelemetry[.]instrumentation[.]agno|opentelemetry[.]instrumentation[.]alephalpha|opentelemetry[.]instrumentation[.]anthropic|opentelemetry[.]instrumentation[.]bedrock|opentelemetry[.]instrumentation[.]chromadb|opentelemetry[.]instrumentation[.]cohere|opentelemetry[.]instrumentation[.]crewai|opentelemetry[.]instrumentation[.]genai|opentelemetry[.]instrumentation[.]genai[.]langchain|opentelemetry[.]instrumentation[.]genai[.]openai_agents|opentelemetry[.]instrumentation[.]google_genai|opentelemetry[.]instrumentation[.]google_generativeai|opentelemetry[.]instrumentation[.]groq|opentelemetry[.]instrumentation[.]haystack|opentelemetry[.]instrumentation[.]lancedb|opentelemetry[.]instrumentation[.]langchain|opentelemetry[.]instrumentation[.]llamaindex|opentelemetry[.]instrumentation[.]marqo|opentelemetry[.]instrumentation[.]mcp|opentelemetry[.]instrumentation[.]milvus|opentelemetry[.]instrumentation[.]mistralai|opentelemetry[.]instrumentation[.]ollama|opentelemetry[.]instrumentation[.]openai|opentelemetry[.]instrumentation[.]openai_agents|opentelemetry[.]instrumentation[.]openai_agents_v2|opentelemetry[.]instrumentation[.]openai_v2|opentelemetry[.]instrumentation[.]pinecone|opentelemetry[.]instrumentation[.]qdrant|opentelemetry[.]instrumentation[.]replicate|opentelemetry[.]instrumentation[.]sagemaker|opentelemetry[.]instrumentation[.]together|opentelemetry[.]instrumentation[.]transformers|opentelemetry[.]instrumentation[.]vertexai|opentelemetry[.]instrumentation[.]voyageai|opentelemetry[.]instrumentation[.]watsonx|opentelemetry[.]instrumentation[.]weaviate|opentelemetry[.]instrumentation[.]writer|opentelemetry[.]util[.]genai|pydantic-ai|pydantic_ai|semantic_kernel|smolagents|strands|strands_tools|traceloop|workflows[.]runtime|workflows[.]verbose)(?:[.\\s]|$$)")
            or IsMatch(log.event_name,
            "^(?:embedding[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|llm[.]|mcp[.]|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)")
            or IsMatch(Concat(Keys(log.attributes), " "),
            "(?:^|\\s)(?:embedding[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|llm[.]|mcp[.]|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)")
            or IsMatch(log.attributes["event.name"],
            "^(?:embedding[.]|gcp[.]vertex[.]agent[.]|gen_ai[.]|input[.]value|langfuse[.]experiment[.]item[.]|langfuse[.]observation[.]|langfuse[.]trace[.]input|langfuse[.]trace[.]output|llm[.]|mcp[.]|openinference[.]|output[.]value|pydantic_ai[.]|reranker[.]|retrieval[.]documents|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]|traceloop[.]span[.]kind)"))
        statements:
          - set(log.body, "")
          - set(log.cache["yours"], log.attributes)
          - set(log.cache["numbers"], log.attributes)
          - >-
            keep_keys(log.attributes, ["CHAT_MESSAGE_INDEX", "agent.name", "agent_capture.status",
            "agent_framework.function.name", "agent_id", "agent_key", "agent_name", "agno.agent", "agno.agent.id",
            "agno.run.id", "agno.step.type", "agno.team", "agno.team.id", "agno.tools", "agno.workflow.id",
            "agno.workflow.steps_count", "aws.bedrock.guardrail.id", "aws.bedrock.knowledge_base.id", "aws.request_id",
            "azure.resource_provider.namespace", "build.error.type", "cloud.provider", "cloud.region",
            "code.column.number", "code.file.path", "code.filepath", "code.function", "code.function.name",
            "code.line.number", "code.lineno", "code.namespace", "crew_id", "crew_key", "crewai.agent.id",
            "crewai.agent.role", "crewai.crew.id", "crewai.crew.name", "crewai.crew.process", "crewai.task.agent",
            "crewai.task.id", "db.collection.name", "db.namespace", "db.operation", "db.operation.name", "db.system",
            "db.system.name", "deployment.environment", "deployment.environment.name", "edge_group.delivered",
            "edge_group.delivery_status", "edge_group.id", "edge_group.type", "embedding.model_name", "enduser.id",
            "error.type", "event.name", "event_loop.cycle_id", "event_loop.parent_cycle_id", "exception.escaped",
            "exception.type", "executor.id", "executor.type", "faas.coldstart", "faas.invocation_id", "faas.trigger",
            "finish_reason", "flow.node.name", "flow.node.type", "flow_id", "gcp.vertex.agent.associated_event_ids",
            "gcp.vertex.agent.event_id", "gcp.vertex.agent.invocation_id", "gcp.vertex.agent.session_id",
            "gen_ai.agent.call.id", "gen_ai.agent.handoff_parent", "gen_ai.agent.id", "gen_ai.agent.name",
            "gen_ai.agent.version", "gen_ai.conversation.id", "gen_ai.data_source.id", "gen_ai.evaluation.name",
            "gen_ai.evaluation.score.label", "gen_ai.event.end_time", "gen_ai.event.start_time",
            "gen_ai.handoff.from_agent", "gen_ai.handoff.to_agent", "gen_ai.main_agent.id", "gen_ai.memory.record.id",
            "gen_ai.memory.store.id", "gen_ai.openai.request.service_tier", "gen_ai.openai.response.service_tier",
            "gen_ai.openai.response.system_fingerprint", "gen_ai.operation.name", "gen_ai.output.type",
            "gen_ai.prompt.name", "gen_ai.prompt.version", "gen_ai.provider.name", "gen_ai.request.encoding_formats",
            "gen_ai.request.model", "gen_ai.request.previous_response.id", "gen_ai.request.reasoning.level",
            "gen_ai.request.reasoning_effort", "gen_ai.response.finish_reason", "gen_ai.response.finish_reasons",
            "gen_ai.response.id", "gen_ai.response.model", "gen_ai.response.status", "gen_ai.skill.name",
            "gen_ai.system", "gen_ai.task.id", "gen_ai.task.kind", "gen_ai.task.name", "gen_ai.task.parent.id",
            "gen_ai.task.status", "gen_ai.token.type", "gen_ai.tool.call.id", "gen_ai.tool.name", "gen_ai.tool.status",
            "gen_ai.tool.type", "gen_ai.tool.version", "gen_ai.workflow.edges", "gen_ai.workflow.name",
            "gen_ai.workflow.nodes", "graph.node.id", "graph.node.name", "graph.node.parent_id", "http.method",
            "http.request.body.size", "http.request.method", "http.request.resend_count", "http.response.body.size",
            "http.response.status_code", "http.route", "http.scheme", "http.status_code", "input.mime_type",
            "jsonrpc.protocol.version", "jsonrpc.request.id", "langfuse.environment", "langfuse.experiment.dataset.id",
            "langfuse.experiment.id", "langfuse.experiment.item.id", "langfuse.experiment.item.root_observation_id",
            "langfuse.experiment.name", "langfuse.internal.as_root", "langfuse.internal.is_app_root",
            "langfuse.observation.completion_start_time", "langfuse.observation.cost_details",
            "langfuse.observation.level", "langfuse.observation.model.name", "langfuse.observation.prompt.name",
            "langfuse.observation.prompt.version", "langfuse.observation.type", "langfuse.observation.usage_details",
            "langfuse.release", "langfuse.session.id", "langfuse.trace.name", "langfuse.trace.public",
            "langfuse.user.id", "langfuse.version", "llm.finish_reason", "llm.is_streaming", "llm.model_name",
            "llm.prompt_template.version", "llm.provider", "llm.request.model_name", "llm.request.type",
            "llm.response.finish_reason", "llm.response.model_name", "llm.response.stop_reason", "llm.system",
            "log.record.uid", "logfire.level_num", "logfire.logger_name", "logfire.metrics",
            "logfire.pending_parent_id", "logfire.sample_rate", "logfire.span_type", "mcp.method.name",
            "mcp.protocol.version", "mcp.session.id", "message.destination_executor_id", "message.payload_type",
            "message.source_id", "message.target_id", "message.type", "messaging.consumer.group.name",
            "messaging.destination", "messaging.destination.name", "messaging.message.id", "messaging.message.type",
            "messaging.operation", "messaging.operation.name", "messaging.operation.type", "messaging.system",
            "model_name", "net.peer.name", "net.peer.port", "network.peer.address", "network.peer.port",
            "network.protocol.name", "network.protocol.version", "network.transport", "network.type", "openai.api.type",
            "openai.request.service_tier", "openai.response.service_tier", "openai.response.system_fingerprint",
            "openinference.project.name", "openinference.span.kind", "operation.cost", "otel.status_code",
            "output.mime_type", "peer.service", "prompt.id", "prompt.vendor", "pydantic_ai.new_message_index",
            "pydantic_ai.root_conversation_id", "pydantic_ai.tool.deferral.name", "pydantic_ai.tool.failure_stage",
            "recipient_agent_class", "recipient_agent_type", "reranker.model_name", "reranker.top_k",
            "rpc.grpc.status_code", "rpc.jsonrpc.error_code", "rpc.method", "rpc.response.status_code", "rpc.service",
            "rpc.status_code", "rpc.system", "rpc.system.name", "sender_agent_class", "sender_agent_type",
            "server.address", "server.port", "service.name", "service.version", "session.id", "session.previous_id",
            "sk.available_functions", "smolagents.max_steps", "smolagents.tools_names", "strands.cancellation.type",
            "task_id", "task_key", "thread.id", "thread.name", "tool.id", "tool.name", "traceloop.entity.name",
            "traceloop.entity.path", "traceloop.entity.version", "traceloop.prompt.key", "traceloop.prompt.version",
            "traceloop.span.kind", "traceloop.workflow.name", "url.scheme", "url.template", "user.id", "workflow.id",
            "workflow.name", "workflow_builder.name"])
          - >-
            set(log.attributes["error.type"], "_OTHER") where log.attributes["error.type"] != nil and not
            IsDouble(log.attributes["error.type"]) and not IsMatch(log.attributes["error.type"], "^(<class
            ')?[\\w.:/<>$$-]{1,200}('>)?$$")
          - >-
            set(log.attributes["exception.type"], "_OTHER") where log.attributes["exception.type"] != nil and not
            IsDouble(log.attributes["exception.type"]) and not IsMatch(log.attributes["exception.type"], "^(<class
            ')?[\\w.:/<>$$-]{1,200}('>)?$$")
          - keep_matching_keys(log.cache["yours"], "^(?:${env:KEEP_ATTRIBUTES:-})$$")
          - merge_maps(log.attributes, log.cache["yours"], "insert")
          - >-
            keep_matching_keys(log.cache["numbers"],
            "^(?:adk[.]experimental[.]|agent_framework[.]function[.]invocation[.]|gen_ai[.]agent[.]|gen_ai[.]aggregated_usage[.]|gen_ai[.]client[.]|gen_ai[.]compaction[.]|gen_ai[.]conversation[.]|gen_ai[.]cost[.]|gen_ai[.]embeddings[.]dimension[.]|gen_ai[.]evaluation[.]score[.]|gen_ai[.]is_streaming|gen_ai[.]memory[.]record[.]count|gen_ai[.]request[.]|gen_ai[.]response[.]|gen_ai[.]retrieval[.]top_k|gen_ai[.]server[.]|gen_ai[.]usage[.]|gen_ai[.]workflow[.]|llm[.]cost[.]|llm[.]frequency_penalty|llm[.]presence_penalty|llm[.]token_count[.]|llm[.]top_k|llm[.]usage[.]|pydantic_ai[.]cache[.]|pydantic_ai[.]decision[.]usage[.]|pydantic_ai[.]model_request[.]|pydantic_ai[.]output[.]retry[.]|pydantic_ai[.]tool[.]retry[.]|tool[.]current_usage_count|tool[.]max_usage_count|tool[.]result_as_answer|tool[.]run_attempts)")
          - keep_matching_keys(log.cache["numbers"], "^[A-Za-z_][\\w.:/()-]{0,159}$$")
          - >-
            delete_matching_keys(log.cache["numbers"],
            "^(?:agent[.]backstory|agent[.]goal|agno[.]workflow[.]description|all_messages_events|crew_agents|crew_inputs|crew_tasks|crewai[.]|embedding[.]embeddings|embedding[.]invocation_parameters|events|final_result|flow_inputs|formatted_description|formatted_expected_output|gcp[.]vertex[.]agent[.]data|gcp[.]vertex[.]agent[.]llm_request|gcp[.]vertex[.]agent[.]llm_response|gcp[.]vertex[.]agent[.]tool_call_args|gcp[.]vertex[.]agent[.]tool_response|gen_ai[.]agent[.]description|gen_ai[.]agent[.]tools|gen_ai[.]completion|gen_ai[.]decision[.]|gen_ai[.]evaluation[.]explanation|gen_ai[.]event[.]content|gen_ai[.]headers|gen_ai[.]input[.]|gen_ai[.]memory[.]query|gen_ai[.]memory[.]records|gen_ai[.]output[.]messages|gen_ai[.]prompt|gen_ai[.]request[.]stop_sequences|gen_ai[.]request[.]structured_output_schema|gen_ai[.]request[.]user|gen_ai[.]retrieval[.]documents|gen_ai[.]retrieval[.]query|gen_ai[.]skill[.]description|gen_ai[.]system_instructions|gen_ai[.]task[.]input|gen_ai[.]task[.]output|gen_ai[.]tool[.]call[.]arguments|gen_ai[.]tool[.]call[.]result|gen_ai[.]tool[.]definitions|gen_ai[.]tool[.]description|gen_ai[.]tool[.]json_schema|input[.]documents|input[.]images|input[.]value|langfuse[.]experiment[.]item[.]expected_output|langfuse[.]observation[.]input|langfuse[.]observation[.]model[.]parameters|langfuse[.]observation[.]output|langfuse[.]observation[.]status_message|langfuse[.]trace[.]input|langfuse[.]trace[.]output|llm[.]choices|llm[.]function_call|llm[.]headers|llm[.]input_messages|llm[.]invocation_parameters|llm[.]output_messages|llm[.]prompt_template[.]template|llm[.]prompt_template[.]variables|llm[.]prompts|llm[.]request[.]functions|llm[.]tools|logfire[.]json_schema|logfire[.]logging_args|logfire[.]msg|mcp[.]request[.]argument|mcp[.]response[.]value|metadata|model_request_parameters|openai[.]agent[.]handoffs|output[.]documents|output[.]images|output[.]value|pydantic_ai[.]all_messages|pydantic_ai[.]capabilities|pydantic_ai[.]instructions|pydantic_ai[.]tool[.]deferral[.]metadata|pydantic_ai[.]toolsets|request_data|reranker[.]input_documents|reranker[.]output_documents|reranker[.]query|response_data|retrieval[.]documents|smolagents[.]additional_args|smolagents[.]managed_agents|smolagents[.]task|system_prompt|task_description|task_expected_output|task_name|tool[.]arguments|tool[.]description|tool[.]json_schema|tool[.]parameters|tool[.]task_name|tool_arguments|tool_call[.]|tool_response|traceloop[.]entity[.]input|traceloop[.]entity[.]output|traceloop[.]prompt[.]template|workflow[.]definition|workflow[.]description)")
          - truncate_all(log.cache["numbers"], 0)
          - set(log.cache["lines"], ToKeyValueString(log.cache["numbers"], "=", "\n"))
          - replace_pattern(log.cache["lines"], "(?m)=(?:-?[0-9][0-9.e+-]*|true|false)$$", "")
          - keep_keys(log.cache["numbers"], Split(log.cache["lines"], "\n"))
          - merge_maps(log.attributes, log.cache["numbers"], "insert")
          - set(log.event_name, "event") where not IsMatch(log.event_name, "^(?:[A-Za-z_][\\w.:/()-]{0,159})?$$")

  # A provider's error quotes the prompt, and passes through spans that a Collector cannot tell from any others.
  # So this removes error text from every span and every log record's attributes.
  transform/strip_error_text:
    error_mode: ignore
    trace_statements:
      - statements:
          - set(span.status.message, "")
          - >-
            delete_matching_keys(span.attributes,
            "^(?:error[.]message|error[.]msg|error[.]stack|exception[.]logfire[.]data|exception[.]message|exception[.]stacktrace|otel[.]status_description)$$")
      - statements:
          - >-
            delete_matching_keys(spanevent.attributes,
            "^(?:error[.]message|error[.]msg|error[.]stack|exception[.]logfire[.]data|exception[.]message|exception[.]stacktrace|otel[.]status_description)$$")
    log_statements:
      - statements:
          - >-
            delete_matching_keys(log.attributes,
            "^(?:error[.]message|error[.]msg|error[.]stack|exception[.]logfire[.]data|exception[.]message|exception[.]stacktrace|otel[.]status_description)$$")
