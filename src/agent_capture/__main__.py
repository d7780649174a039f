"""`python -m agent_capture`, the same as `agent-capture`."""

from agent_capture.cli import main

main()
