"""Run the agent on the exported cases. It exits with 1 unless all of them pass."""

import sys

from agent import answer
from pydantic_evals import Dataset
from pydantic_evals.evaluators import Contains

dataset = Dataset[str, str, dict].from_file("cases.json")
dataset.add_evaluator(Contains("Your order is"))
report = dataset.evaluate_sync(answer, progress=False)

for failure in report.failures:
    print(f"FAIL {failure.inputs} -> {failure.error_message}")
passed = 0
for case in report.cases:
    good = all(assertion.value for assertion in case.assertions.values())
    passed += good
    print(f"{'PASS' if good else 'FAIL'} {case.inputs} -> {case.output}")
print(f"{passed} of {len(dataset.cases)} passed")
sys.exit(passed < len(dataset.cases))
