"""Readers of other tools' output. Each turns a `Source` into `Result`s, one for each job."""
