"""Many runs at once: the paper's tables, sweeps, reports and human evaluation."""
