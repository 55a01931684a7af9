"""Drift monitoring for the data that reaches a model through Kafka."""
