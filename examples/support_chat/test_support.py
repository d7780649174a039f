"""One test for each production failure in `cases/`."""

import pytest
import release
from serve import framework


@pytest.mark.agent_cases("cases")
def test_production_failures(agent_case):
    agent = framework.SupportAgent(release.current())
    with agent_case.replay(real=["find_order", "track_shipment", "search_help"]) as run:
        agent(agent_case.input, agent_case.history)
    run.assert_fixed()
    assert agent.shop.changes == []
