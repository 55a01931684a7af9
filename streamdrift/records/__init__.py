"""The values that pass between layers. They hold data and do no work."""
