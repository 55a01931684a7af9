"""Bringing alerts to where people look: a terminal, a webhook, Slack or Alertmanager."""
