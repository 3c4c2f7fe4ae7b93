"""What a report says about each layer."""
