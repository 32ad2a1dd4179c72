"""Score, steer, gate and trace a LangGraph agent with one line."""
