"""Training, fitting the verdict, and export."""
