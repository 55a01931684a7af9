"""Tests, distances and the judge that turns a summary into an assessment."""
