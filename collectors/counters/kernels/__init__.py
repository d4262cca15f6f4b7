"""Small loops of machine code whose counts are known, and the process that runs them."""
