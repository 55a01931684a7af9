"""The records that best show an incident, read back from the topic: `streamdrift rows`."""
