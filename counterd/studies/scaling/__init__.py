"""Performance models chosen by Akaike's criterion."""
