"""Settings of the environment that make a command faster."""
