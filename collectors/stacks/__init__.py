"""Call stacks: unwinding them while the job runs, and naming their frames afterwards."""
