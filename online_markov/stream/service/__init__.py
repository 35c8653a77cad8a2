"""The `watch` service: its journal, its outbox, and the ways to see and steer it."""
