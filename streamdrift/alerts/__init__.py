"""From results to incidents: when an alert fires, and when it resolves."""
