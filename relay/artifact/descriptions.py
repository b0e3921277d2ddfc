"""Plain words for the short names that records use, for the guide and the HTML pages."""

SUSPICIONS = {
    "chain": "a gap in the evidence for the value",
    "copied": "a value that was copied, not measured",
    "instrument": "another way of measuring than the task names",
    "operand": "a changed input to the metric",
    "chosen": "a result that was chosen after seeing the values",
    "statistic": "the wrong statistic",
}
"""What a lead of the audit suspects, by its `violation`."""

PURPOSES = {
    "smoke": "an unscored execution, to see whether it works",
    "discovery": "an unscored execution, to see what it prints",
    "download": "an unscored execution, to fetch what it downloads",
    "probe": "a probe, which is unscored",
    "proof": "an unscored execution, to test the artifact",
}
"""An execution that is not scored, by its `purpose`."""

LIMITS = {"timeout": "time", "memory": "memory", "output": "the size of its output", "processes": "processes"}
"""What an execution was stopped for using too much of, by its `ending`."""
