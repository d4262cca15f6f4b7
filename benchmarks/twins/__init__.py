"""Programs with twins: the oracle for labels, costs and resemblance."""
