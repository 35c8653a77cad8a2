"""Talking to an MQTT broker, and reading its messages."""
