"""PRNet as its paper describes it."""
