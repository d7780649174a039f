# Written by collector-config/generate.py: do not edit.
# A second line of defence, for services that have no guard, such as those in other languages:
#   otelcol-contrib --config yours.yaml --config collector-config/snippets/strip-payloads.yaml
# Then add transform/strip_payloads to the processors of your traces and logs pipelines.
processors:
  transform/strip_payloads:
    error_mode: ignore
    trace_statements:
      # An AI span is known by an event's name, by its scope, or by an attribute.
      - statements:
          - set(span.attributes["otelcol.is_ai_span"], true) where IsMatch(spanevent.name, "^(?:gen_ai[.])")
      - statements:
          - >-
            set(span.attributes["otelcol.is_ai_span"], true) where IsMatch(scope.name, "^(?:[^\\s\\S])(?:[.]|$$)") or
            IsMatch(Concat(Keys(span.attributes), " "), "(?:^| )(?:gen_ai[.])")
      - conditions: ['span.attributes["otelcol.is_ai_span"] == true']
        statements:
          - keep_keys(spanevent.attributes, ["exception.escaped", "exception.type"])
          - set(spanevent.name, "event") where not IsMatch(spanevent.name, "^(?:[A-Za-z_][\\w.:/()-]{0,159})?$$")
      - conditions: ['span.attributes["otelcol.is_ai_span"] == true']
        statements:
          - set(span.status.message, "")
          - set(span.cache["numbers"], span.attributes)
          - >-
            keep_keys(span.attributes, Split("exception.escaped exception.type gen_ai.agent.name gen_ai.operation.name
            gen_ai.request.model gen_ai.tool.name ${env:KEEP_ATTRIBUTES:-}", " "))
          - keep_matching_keys(span.cache["numbers"], "^(?:gen_ai[.]usage[.])")
          - keep_matching_keys(span.cache["numbers"], "^[A-Za-z_][\\w.:/()-]{0,159}$$")
          - delete_matching_keys(span.cache["numbers"], "^(?:[^\\s\\S])")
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
            )*(?:[A-Za-z_][\\w.:/()-]{0,159}|(?i:(?:[(]merged[)]|ack|agent|api|autogen|call|chat|chat[.]completions|completion|completions|create|create_agent|delete|edge_group[.]process|embeddings|execute_task|execute_tool|executor[.]process|function|generate_content|get|handoff|invoke_agent|invoke_workflow|model|output|patch|plan|post|process|publish|put|request|response|responses|retrieval|run|running|send|step|stream|streaming|task|text_completion|to|tool|tools|turn|with|workflow)))(?:
            (?i:(?:[(]merged[)]|ack|agent|api|autogen|call|chat|chat[.]completions|completion|completions|create|create_agent|delete|edge_group[.]process|embeddings|execute_task|execute_tool|executor[.]process|function|generate_content|get|handoff|invoke_agent|invoke_workflow|model|output|patch|plan|post|process|publish|put|request|response|responses|retrieval|run|running|send|step|stream|streaming|task|text_completion|to|tool|tools|turn|with|workflow)))?$$")
    log_statements:
      - conditions:
          - >-
            log.event_name != "agent_capture.record" and (IsMatch(scope.name, "^(?:[^\\s\\S])(?:[.]|$$)") or
            IsMatch(log.event_name, "^(?:gen_ai[.])") or IsMatch(Concat(Keys(log.attributes), " "), "(?:^|
            )(?:gen_ai[.])") or IsMatch(log.attributes["event.name"], "^(?:gen_ai[.])"))
        statements:
          - set(log.body, "")
          - set(log.cache["numbers"], log.attributes)
          - >-
            keep_keys(log.attributes, Split("exception.escaped exception.type gen_ai.agent.name gen_ai.operation.name
            gen_ai.request.model gen_ai.tool.name ${env:KEEP_ATTRIBUTES:-}", " "))
          - keep_matching_keys(log.cache["numbers"], "^(?:gen_ai[.]usage[.])")
          - keep_matching_keys(log.cache["numbers"], "^[A-Za-z_][\\w.:/()-]{0,159}$$")
          - delete_matching_keys(log.cache["numbers"], "^(?:[^\\s\\S])")
          - truncate_all(log.cache["numbers"], 0)
          - set(log.cache["lines"], ToKeyValueString(log.cache["numbers"], "=", "\n"))
          - replace_pattern(log.cache["lines"], "(?m)=(?:-?[0-9][0-9.e+-]*|true|false)$$", "")
          - keep_keys(log.cache["numbers"], Split(log.cache["lines"], "\n"))
          - merge_maps(log.attributes, log.cache["numbers"], "insert")
          - set(log.event_name, "event") where not IsMatch(log.event_name, "^(?:[A-Za-z_][\\w.:/()-]{0,159})?$$")

  # A provider's error quotes the prompt, and passes through spans that a Collector cannot tell from any others.
  # This removes error text from every span and log attribute. Add it where a pipeline carries agent services.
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
      - >-
            delete_matching_keys(log.attributes,
            "^(?:error[.]message|error[.]msg|error[.]stack|exception[.]logfire[.]data|exception[.]message|exception[.]stacktrace|otel[.]status_description)$$")
