import re
from pathlib import Path

import yaml
from chart import CHART, EVERYTHING, render
from promtool import run_cases

CASES = Path(__file__).with_name("alert_cases.yaml")
RULES = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]


def test_each_alert_fires_when_it_should_and_not_otherwise():
    run_cases(CASES)


def test_each_alert_has_a_case_in_which_it_has_the_labels_that_its_summary_uses():
    for rule in RULES:
        [fired, *_] = re.findall(rf'ALERTS{{alertname="{rule["alert"]}".*', CASES.read_text())
        for label in re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"]):
            assert f'{label}="' in fired


def test_the_chart_has_the_same_alerts_confined_to_its_release():
    [group] = render(EVERYTHING)["PrometheusRule"]["spec"]["groups"]
    own = '{namespace="jobs",job="mill-threadmill"'
    for made, rule in zip(group["rules"], RULES, strict=True):
        assert {**made, "expr": made["expr"].replace(own, '{job="threadmill"')} == rule
        for selector in re.findall(r"\b(?:up|(?:threadmill|grpc_server|process)_\w+)(.*)",
                                   made["expr"]):
            assert selector.startswith(own)
        assert 'job="threadmill"' not in made["expr"]
