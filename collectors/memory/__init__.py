"""What the kernel says of memory: a node's, a cgroup's, and that of a set of processes."""
