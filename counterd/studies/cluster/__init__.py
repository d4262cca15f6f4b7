"""Groups of jobs that behave alike."""
