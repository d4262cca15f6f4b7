"""What is added to the judgement of the host, one file a step. `verdict.step` says how."""
