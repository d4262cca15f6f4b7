"""Other tools' files as jobs. `files.import_file` is the one way in."""
