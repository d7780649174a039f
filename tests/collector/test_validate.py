import subprocess

import pytest

from tests.collector.builds import collector_binary
from tests.collector.servers import CONFIGS, ROUTING, STRIPPING, TO_KAFKA

SET_UPS = [("local.yaml",), ("debug.yaml",), ("kafka-to-clickhouse.yaml",), ROUTING, TO_KAFKA, STRIPPING]
SET_UPS += [("gateway-load-balancer.yaml",), ("local.yaml", "snippets/behind-gateway.yaml")]


def validate(*configs, **variables):
    command = [collector_binary(), "validate", *(f"--config={CONFIGS / config}" for config in configs)]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("configs", SET_UPS, ids=lambda configs: str(configs[-1]).rpartition("/")[2])
def test_it_is_valid_with_no_variable_set(configs):
    result = validate(*configs)
    assert result.returncode == 0, result.stderr


def test_no_file_is_left_out():
    assert set(CONFIGS.rglob("*.yaml")) <= {CONFIGS / config for configs in SET_UPS for config in configs}


def test_a_misspelt_setting_would_be_noticed(tmp_path):
    (tmp_path / "wrong.yaml").write_text("exporters: {clickhouse: {logs_table: records}}")
    assert "logs_table" in validate("kafka-to-clickhouse.yaml", tmp_path / "wrong.yaml").stderr


@pytest.mark.parametrize("password", ["123456", "true", "a: b", "#x", "[x"])
def test_lists_of_brokers_and_any_password_are_accepted(password):
    variables = {"KAFKA_BROKERS": "127.0.0.1:9092,127.0.0.1:9093", "CLICKHOUSE_PASSWORD": password}
    result = validate("kafka-to-clickhouse.yaml", **variables)
    assert result.returncode == 0, result.stderr
