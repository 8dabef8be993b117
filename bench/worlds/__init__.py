"""One attempt's surroundings: a fresh upstream, the proxy for an arm, faults, an approver, and the grade."""
