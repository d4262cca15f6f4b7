"""What users bring: tables, expressions, other tools' files, and JOB arguments."""
