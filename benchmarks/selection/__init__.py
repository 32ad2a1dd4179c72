"""How often best of N finds the best, and what it costs beside llm-verifier."""
