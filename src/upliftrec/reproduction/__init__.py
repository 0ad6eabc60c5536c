"""The paper's experiments: every method under one protocol, as tables and figures."""
