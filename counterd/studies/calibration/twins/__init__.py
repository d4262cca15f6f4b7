"""Truth by experiment: programs beside twins that lack one cause, and the model fitted on them."""
