"""Slide figures: which there are (`catalogue`), and the command (`build`)."""
