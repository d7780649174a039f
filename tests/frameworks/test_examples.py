import pytest

from tests.frameworks.environments import CHECKOUT
from tests.frameworks.launch import launch
from tests.frameworks.rig.casts import API_KEY
from tests.frameworks.rig.mock_model import Call, MockModel, Reply

EXAMPLES = sorted((CHECKOUT / "examples" / "frameworks").glob("with_*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_prints_a_masked_record_of_its_failed_tool_call(example):
    with MockModel() as model:
        model.load([Reply(calls=(Call("find_order", {"email": "ada@example.com"}),)), Reply("I cannot find you.")])
        variables = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": API_KEY}
        output = launch(example.stem.removeprefix("with_").replace("_", "-"), example, variables=variables)

    for text in ("helpdesk", "Where is my order?", "find_order", "no customer has the address", "I cannot find you."):
        assert text in output
    assert "ada@example.com" not in output
