"""A run's events: what each mode says, who hears it, and in what shape."""
