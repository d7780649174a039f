"""The packages of each framework's environment."""

_SDK = ["opentelemetry-sdk==1.46.2", "opentelemetry-instrumentation-logging==0.67b2"]
_OPENAI_3 = ["openai==3.77.0", *_SDK]
_OPENAI_2 = ["openai==2.54.0", *_SDK]

PINS = {
    "pydantic-ai": ["pydantic-ai-slim[openai]==2.85.0", *_OPENAI_3],
    "pydantic-ai-1": ["pydantic-ai-slim[openai]==1.107.12", *_OPENAI_3],
    "openai-agents": [
        "openai-agents==0.30.0",
        "openinference-instrumentation-openai-agents==2.6.0",
        "opentelemetry-instrumentation-genai-openai==1.3b0",
        "opentelemetry-instrumentation-genai-openai-agents==1.3b0",
        "opentelemetry-instrumentation-openai-agents==0.62.4",
        "opentelemetry-instrumentation-openai==0.62.4",
        *_OPENAI_3,
    ],
    "langgraph": [
        "langchain==1.7.1",
        "langchain-core==1.9.8",
        "langchain-openai==1.8.11",
        "langgraph==1.3.6",
        "langsmith==0.18.5",
        "mlflow-tracing==3.19.0",
        "openinference-instrumentation-langchain==0.1.90",
        "opentelemetry-instrumentation-genai-langchain==1.3b0",
        "opentelemetry-instrumentation-langchain==0.62.4",
        *_OPENAI_3,
    ],
    "google-adk": ["google-adk==2.13.0", "litellm==1.115.1", "mcp==2.4.1", "opentelemetry-sdk==1.44.0"],
    "haystack": ["haystack-ai==3.4.1", "opentelemetry-haystack==2.0.0", *_SDK],
    "livekit": ["livekit-agents==1.8.10", "livekit-plugins-openai==1.8.9", "opentelemetry-sdk==1.45.3"],
    "strands": ["strands-agents[openai]==1.62.0", "openai==2.54.0", "opentelemetry-sdk==1.45.2"],
    "smolagents": ["smolagents[openai]==1.26.0", "openinference-instrumentation-smolagents==0.1.43", *_OPENAI_3],
    "agent-framework": ["agent-framework-core==1.23.0", "agent-framework-openai==1.17.0", *_OPENAI_3],
    "agno": ["agno==3.1.10", "openinference-instrumentation-agno==1.0.15", *_OPENAI_3],
    "llamaindex": [
        "llama-index-core==0.14.25",
        "llama-index-llms-openai==0.8.3",
        "llama-index-workflows==2.26.1",
        "openinference-instrumentation-llama-index==4.6.1",
        *_OPENAI_2,
    ],
    "crewai": [
        "crewai==1.15.30",
        "openinference-instrumentation-crewai==1.1.21",
        "openinference-instrumentation-openai==0.1.81",
        "opentelemetry-instrumentation-crewai==0.62.4",
        *_OPENAI_2,
    ],
    "autogen": [
        "autogen-agentchat==0.7.5",
        "autogen-ext[openai]==0.7.5",
        "openinference-instrumentation-autogen-agentchat==0.1.22",
        "openinference-instrumentation-openai==0.1.81",
        "opentelemetry-instrumentation-genai-openai==1.3b0",
        *_OPENAI_3,
    ],
    "semantic-kernel": ["semantic-kernel==1.45.0", *_OPENAI_3],
    "openai-v2": [
        "opentelemetry-instrumentation-openai-v2==2.4b0",
        "opentelemetry-util-genai==0.4b0",
        "httpx==0.29.0",
        *_OPENAI_3,
    ],
    "logfire": [
        "logfire==6.2.0",
        "pydantic-ai-slim[openai]==2.85.0",
        "openai-agents==0.30.0",
        "openai==3.77.0",
        "opentelemetry-sdk==1.45.2",
    ],
    "langfuse": ["langfuse==5.0.4", "pydantic-ai-slim[openai]==2.85.0", *_OPENAI_3],
}
