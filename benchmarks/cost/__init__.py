"""What it costs to watch every step, beside llm-verifier."""
