"""Jobs with all that their pages show."""

from counterd.verdict.detail import describe_files

__all__ = ["describe_files"]
