"""Each way of instrumenting a framework that is recorded, under its folder's name in tests/recordings."""

from dataclasses import dataclass, field

from .casts import BILLING, SHOP, TRAVEL, Cast

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
OPT_IN = "OTEL_SEMCONV_STABILITY_OPT_IN"
REQUEST_SPAN = "USE_OTEL_LITELLM_REQUEST_SPAN"
HIDDEN = {"OPENINFERENCE_HIDE_INPUTS": "true", "OPENINFERENCE_HIDE_OUTPUTS": "true"}
USUAL = "ok tool_error model_error parallel_stream"
FEW = "ok tool_error model_error"


@dataclass
class Setup:
    environment: str
    """A key of pins.PINS."""
    app: str
    """A module of rig.apps."""
    cast: Cast
    scenario_names: str
    options: dict = field(default_factory=dict)
    """For the application's `instrument`."""
    variables: dict = field(default_factory=dict)
    content: bool = True
    """Whether the instrumentation is told to record content."""
    lacks: dict = field(default_factory=dict)
    """By scenario: expected keys that the telemetry cannot give. `notes` says why."""
    notes: str = ""
    has_requests: bool = True
    """Whether some scenarios run inside a web server's span."""

    @property
    def scenarios(self):
        return self.scenario_names.split()


def _langgraph(by, cast, scenarios, **rest):
    return Setup("langgraph", "langgraph", cast, scenarios, {"by": by}, **rest)


def _strands(cast, scenarios, opt_in, **rest):
    return Setup("strands", "strands", cast, scenarios, variables={OPT_IN: opt_in}, **rest)


def _adk(cast, scenarios, variables, **rest):
    return Setup("google-adk", "google_adk", cast, scenarios, variables=variables, **rest)


def _openai_agents(by, api, cast, scenarios, **rest):
    return Setup(
        "logfire" if by == "logfire" else "openai-agents",
        "openai_agents",
        cast,
        scenarios,
        {"by": by, "api": api},
        **rest,
    )


def _litellm(cast, scenarios, variables, **rest):
    return Setup("google-adk", "litellm", cast, scenarios, variables=variables, **rest)


def _pydantic_ai(cast, scenarios, environment="pydantic-ai", **settings):
    return Setup(environment, "pydantic_ai", cast, scenarios, settings, content=settings.get("include_content", True))


_GRAPHS = f"{USUAL} nested retry image approval graph graph_pause structured limit_error cancelled"
_AGENTS = f"{USUAL} nested handoff retry image guardrail_error mcp mcp_error structured direct limit_error cancelled"
_NO_REFUSED_INPUT = {"lacks": {"model_error": ["input_text"]}, "notes": "A refused request's input is not recorded."}
_ADK_1 = {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"}
_NOT_IN_SPANS = {"ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": "false"}

SETUPS = {
    "agno-openinference": Setup("agno", "agno", SHOP, f"{USUAL} nested sequence retry image pause cancelled"),
    "langgraph-otel": _langgraph("otel", TRAVEL, _GRAPHS, variables={CONTENT: "SPAN_ONLY"}),
    "langgraph-otel-events": _langgraph("otel", BILLING, FEW, variables={CONTENT: "EVENT_ONLY"}),
    "langgraph-openinference-modes": _langgraph("openinference", SHOP, f"{_GRAPHS} direct"),
    "langgraph-openinference-hidden": _langgraph("openinference", BILLING, FEW, variables=HIDDEN, content=False),
    "langgraph-openllmetry-modes": _langgraph("openllmetry", BILLING, f"{_GRAPHS} direct"),
    "langgraph-langsmith-modes": _langgraph(
        "langsmith", TRAVEL, "model_error parallel_stream nested approval graph graph_pause structured cancelled"
    ),
    "langgraph-mlflow-modes": _langgraph(
        "mlflow",
        BILLING,
        "model_error parallel_stream nested approval graph graph_pause structured cancelled",
        variables={"MLFLOW_USE_DEFAULT_TRACER_PROVIDER": "false"},
        has_requests=False,
        notes="MLflow cannot start a span under one that is not its own.",
    ),
    "haystack-modes": Setup(
        "haystack",
        "haystack",
        TRAVEL,
        f"{USUAL} nested pipeline rag cancelled",
        variables={"HAYSTACK_CONTENT_TRACING_ENABLED": "true"},
    ),
    "litellm-spans-modes": _litellm(SHOP, USUAL, {REQUEST_SPAN: "true"}),
    "litellm-v2-modes": _litellm(BILLING, USUAL, {"LITELLM_OTEL_V2": "true", CONTENT: "span_only"}),
    "livekit-modes": Setup("livekit", "livekit", TRAVEL, USUAL),
    "strands-latest": _strands(
        SHOP, f"{USUAL} nested sequence retry image approval mcp mcp_error cancelled", "gen_ai_latest_experimental"
    ),
    "strands-attributes": _strands(
        BILLING, FEW, "gen_ai_latest_experimental,gen_ai_span_attributes_only,gen_ai_tool_definitions"
    ),
    "strands-modes": _strands(TRAVEL, "ok late_error sequence retry image approval cancelled", ""),
    "strands-redacted": _strands(SHOP, FEW, "gen_ai_unredacted_attributes=", content=False),
    "google-adk-modes": _adk(
        TRAVEL, "ok late_error limit_error sequence image pause cancelled", {CONTENT: "SPAN_ONLY"}
    ),
    "google-adk-logs": _adk(SHOP, f"{USUAL} nested sequence image mcp_error", {CONTENT: "EVENT_ONLY"}),
    "google-adk-no-content": _adk(BILLING, FEW, {}, content=False),
    "google-adk-legacy-modes": _adk(SHOP, "sequence image pause mcp mcp_error cancelled", _ADK_1),
    "google-adk-legacy-logs": _adk(BILLING, f"{USUAL} sequence", {**_ADK_1, **_NOT_IN_SPANS, CONTENT: "true"}),
    "openai-v2-events": Setup(
        "openai-v2",
        "openai_loop",
        BILLING,
        f"{USUAL} image",
        {"module": "opentelemetry.instrumentation.openai_v2"},
        {CONTENT: "true"},
    ),
    "openai-openllmetry": Setup(
        "openai-agents", "openai_loop", SHOP, USUAL, {"module": "opentelemetry.instrumentation.openai"}
    ),
    "openai-agents-responses-openinference": _openai_agents(
        "openinference", "responses", SHOP, f"{_AGENTS} pause", **_NO_REFUSED_INPUT
    ),
    "openai-agents-responses-otel": _openai_agents(
        "otel", "responses", SHOP, f"{_AGENTS} approval", variables={CONTENT: "SPAN_ONLY"}
    ),
    "openai-agents-responses-openllmetry": _openai_agents(
        "openllmetry", "responses", SHOP, f"{_AGENTS} approval", **_NO_REFUSED_INPUT
    ),
    "openai-agents-openllmetry": _openai_agents("openllmetry twice", "chat_completions", BILLING, f"{USUAL} handoff"),
    "openai-agents-responses-logfire": _openai_agents(
        "logfire",
        "responses",
        TRAVEL,
        f"{USUAL} nested handoff retry image guardrail_error structured pause cancelled",
        **_NO_REFUSED_INPUT,
    ),
    "openai-agents-logfire": _openai_agents("logfire", "chat_completions", SHOP, f"{USUAL} handoff"),
    "pydantic-ai-modes": _pydantic_ai(
        TRAVEL, "ok late_error parallel_stream structured limit_error approval retry image cancelled"
    ),
    "pydantic-ai-v2": _pydantic_ai(SHOP, f"{FEW} nested approval image", version=2),
    "pydantic-ai-v6": _pydantic_ai(BILLING, f"{FEW} nested", version=6, include_message_history=False),
    "pydantic-ai-no-content": _pydantic_ai(SHOP, FEW, include_content=False),
    "pydantic-ai-v1": _pydantic_ai(BILLING, f"{FEW} nested", "pydantic-ai-1", version=1),
    "pydantic-ai-v1-logs": _pydantic_ai(SHOP, FEW, "pydantic-ai-1", version=1, event_mode="logs"),
    "ms-agent-framework-modes": Setup(
        "agent-framework",
        "agent_framework",
        TRAVEL,
        "ok parallel_stream sequence sequence_error image pause cancelled",
        variables={"ENABLE_SENSITIVE_DATA": "true"},
    ),
    "ms-agent-framework-no-content": Setup("agent-framework", "agent_framework", SHOP, FEW, content=False),
    "semantic-kernel-modes": Setup(
        "semantic-kernel",
        "semantic_kernel",
        BILLING,
        "ok tool_error late_error",
        variables={"SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE": "true"},
    ),
    "smolagents-code": Setup("smolagents", "smolagents", BILLING, "ok tool_error parallel_stream stream_error"),
    "llamaindex-react": Setup("llamaindex", "llamaindex", SHOP, USUAL),
    "crewai-tasks": Setup("crewai", "crewai", SHOP, "sequence sequence_error retry alone flow", {"listener": False}),
    "crewai-tasks-listener": Setup(
        "crewai", "crewai", BILLING, "sequence sequence_error retry alone flow", {"listener": True}
    ),
    "autogen-openai-otel": Setup(
        "autogen",
        "autogen",
        SHOP,
        f"{USUAL} nested team",
        {"module": "opentelemetry.instrumentation.genai.openai"},
        {CONTENT: "SPAN_ONLY"},
    ),
    "autogen-openai-openinference": Setup(
        "autogen", "autogen", BILLING, f"{USUAL} nested", {"module": "openinference.instrumentation.openai"}
    ),
    "autogen-openinference": Setup(
        "autogen",
        "autogen",
        SHOP,
        f"{USUAL} team direct",
        {"module": "openinference.instrumentation.autogen_agentchat", "name": "AutogenAgentChatInstrumentor"},
    ),
}
