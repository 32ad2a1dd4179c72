"""One GRPO step on SmolLM2-135M, on the CPU, with a verifier's scores as the reward.

It needs torch and TRL, so give it an environment of its own:

    python -m venv .venv-training
    .venv-training/bin/pip install -r examples/training/requirements.txt ".[local]"
    .venv-training/bin/python examples/training/grpo.py

This shows the wiring. One step teaches the model nothing, and `local` is too weak a verifier to train on.
"""

import os
import tempfile

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from midcourse.rewards import VerifierReward

QUESTIONS = ["What is the capital of France?", "Which planet is closest to the sun?"]
SAMPLES = 4

reward = VerifierReward(os.environ.get("VERIFIER", "local"))  # or "openai:gpt-6-luna"
prompts = Dataset.from_dict({"prompt": [[{"role": "user", "content": question}] for question in QUESTIONS]})

with tempfile.TemporaryDirectory() as folder:
    config = GRPOConfig(
        folder,
        max_steps=1,
        logging_steps=1,
        num_generations=SAMPLES,
        per_device_train_batch_size=SAMPLES * len(QUESTIONS),
        max_completion_length=24,
        use_cpu=True,
        bf16=False,
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer("HuggingFaceTB/SmolLM2-135M-Instruct", reward, config, train_dataset=prompts)
    before = [weight.detach().clone() for weight in trainer.model.parameters()]
    trainer.train()

step = trainer.state.log_history[0]
changed = sum(not old.equal(new) for old, new in zip(before, trainer.model.parameters(), strict=True))
print(f"Mean reward {step['reward']:.3f}, standard deviation {step['reward_std']:.3f}.")
print(f"Gradient norm {step['grad_norm']:.2f}; {changed} of {len(before)} weight tensors changed.")
