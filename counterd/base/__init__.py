"""What every part needs: errors, paths, and the one way to write an output."""
