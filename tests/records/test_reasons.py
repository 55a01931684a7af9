from streamdrift.records.reasons import Reasons


def test_reasons_that_differ_in_line_or_value_count_as_one_kind():
    reasons = Reasons(f"a.csv, line {line}: 'v{line}' is not a time" for line in range(500))
    reasons.add(["not JSON"])
    assert reasons.counts == {"a.csv, line 0: 'v0' is not a time": 500, "not JSON": 1}
