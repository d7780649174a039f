"""Production, in small: three customers write in, and capture keeps the run that fails."""

from agent import answer
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import agent_capture

QUESTIONS = [
    "Where is order A-1042?",
    "Is order b-7 on its way? Write to ada@example.com.",
    "My parcel is late.",
]

trace.set_tracer_provider(TracerProvider())
agent_capture.install(rule="unsuccessful", redactor="mask", store=agent_capture.LocalCaptureStore("captures"))

for question in QUESTIONS:
    try:
        print(answer(question))
    except Exception:
        print("Sorry, something went wrong.")
