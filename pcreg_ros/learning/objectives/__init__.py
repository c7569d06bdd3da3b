"""What each model is trained to do."""
